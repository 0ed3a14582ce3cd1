"""A pytest plugin that skips each test module which imports a library that is not installed."""

from pathlib import Path

import pytest

OURS = ("gpukmeans", "tests", "benchmarks")


class _Module(pytest.Module):
    def collect(self) -> list[pytest.Item | pytest.Collector]:
        try:
            return list(super().collect())
        except self.CollectError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if isinstance(cause, ModuleNotFoundError) and not str(cause.name).startswith(OURS):
                pytest.skip(f"{self.nodeid} needs {cause.name}", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module:
    """Collect every test module that way."""
    return _Module.from_parent(parent, path=module_path)
