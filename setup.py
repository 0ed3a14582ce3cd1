"""Compile the CPU kernels into the wheel. Everything else is in pyproject.toml."""

import subprocess
import sys
import sysconfig

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    """Copies the sources, and compiles the copy. An editable install has no copy."""

    def run(self) -> None:
        """See `build_py`."""
        super().run()
        if not self.editable_mode:
            command = [sys.executable, "-B", "-m", "gpukmeans.kernels.cpu.build", "--portable"]
            subprocess.run(command, cwd=self.build_lib, check=True)


class PlatformWheel(bdist_wheel):
    """The machine code suits one platform, but any Python and any version of the C library."""

    def get_tag(self) -> tuple[str, str, str]:
        """See `bdist_wheel`."""
        platform = self.plat_name if self.plat_name_supplied else sysconfig.get_platform()
        return "py3", "none", platform.replace("-", "_").replace(".", "_")


setup(cmdclass={"build_py": BuildWithKernels, "bdist_wheel": PlatformWheel})
