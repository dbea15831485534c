"""Compiles the kernel while a wheel is built. If that cannot be done, the build goes on without."""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PACKAGE = Path("streamproc", "native", "compiled")
_SETUP = """
import sys
from mypyc.build import mypycify
from setuptools import setup
group = "streamproc.native.compiled.shared"
modules = mypycify(sys.argv[1:], opt_level="2", debug_level="0", group_name=group)
setup(ext_modules=modules, packages=[], script_args=["build_ext", "--inplace"])
"""


def _what_is_missing() -> str | None:
    compiler = os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc"
    if not shutil.which(shlex.split(compiler)[0]):
        return "it was installed without a C compiler"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "it was installed without Python's C headers"
    return None


class KernelHook(BuildHookInterface):
    """Builds `streamproc.native.compiled` from a copy of `streamproc.native.source`."""

    def dependencies(self) -> list[str]:
        # mypyc comes with mypy. It is exact, since a release of it can change compiled code.
        return [] if _what_is_missing() else ["mypy==2.5.0", "setuptools>=77"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        native = Path(self.root, _PACKAGE.parent)
        stamps = runpy.run_path(str(native / "stamp.py"))
        self._folder = TemporaryDirectory()
        work = Path(self._folder.name)
        built = work / _PACKAGE
        built.mkdir(parents=True)
        for package in (_PACKAGE, *_PACKAGE.parents[:2]):
            (work / package / "__init__.py").touch()

        failure = _what_is_missing() or self._compile(native / "source", work)
        stamp = failure or stamps["stamp_of"](native / "source")
        (built / stamps["STAMP_FILE"]).write_text(stamp)
        if version == "editable":
            # New files, since a running worker has the old ones mapped.
            shutil.rmtree(native / built.name, ignore_errors=True)
            shutil.copytree(built, native / built.name)
            return
        build_data["force_include"][str(built)] = _PACKAGE.as_posix()
        if not failure:
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()

    def _compile(self, source: Path, work: Path) -> str | None:
        """Returns what went wrong, if anything."""
        modules = [path for path in sorted(source.glob("*.py")) if path.name != "__init__.py"]
        copies = [Path(shutil.copy(path, work / _PACKAGE)) for path in modules]
        names = [str(copy.relative_to(work)) for copy in copies]
        done = subprocess.run([sys.executable, "-c", _SETUP, *names], cwd=work)
        for copy in copies:
            copy.unlink()
        if done.returncode:
            return "compiling the kernel failed; `pip install --verbose` shows how"
        return None
