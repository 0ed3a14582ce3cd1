"""`python -m gpukmeans` is the `gpukmeans` command."""

import sys

from gpukmeans.cli import main

if __name__ == "__main__":
    sys.exit(main())
