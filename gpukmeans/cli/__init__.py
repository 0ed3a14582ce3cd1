"""The `gpukmeans` command. Nothing heavy is imported until the arguments have been parsed."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from gpukmeans.backend.extras import require
from gpukmeans.cli.arguments import parse
from gpukmeans.cli.messages import complain, explain

# What a shell reports for a process that SIGINT or SIGPIPE has ended.
INTERRUPTED = 130
PIPE_CLOSED = 141
TABLE_COMMANDS = ("fit", "predict", "choose-k")
GARBAGE_THRESHOLD = 100_000  # new objects between collections


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return the exit status. Any failure is one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(argv)
    if argv is None:
        # The process is ours, and looking through the imports' objects for garbage takes 0.3 s.
        gc.set_threshold(GARBAGE_THRESHOLD)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: complain("warning", explain(message))
            if args.command in TABLE_COMMANDS:
                require("polars", "cli", "Reading and writing tables")
            module = args.command.replace("-", "_")
            importlib.import_module(f"{__name__}.{module}").run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        complain("error", "Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except BaseException as error:  # a panic in a Rust library is no Exception
        if sys.flags.dev_mode:
            raise
        complain("error", explain(error))
        return 1
    return 0
