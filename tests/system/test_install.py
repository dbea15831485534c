"""The package works when it is installed, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.broker import free_port
from tests.support.paths import CHECKOUT
from tests.support.serving import request


def call(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that what git ignores is missed here too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(CHECKOUT / "streamproc", folder / "streamproc")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    settings = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Snapshot"]):
        call("git", *settings, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Holds only the declared dependencies. The tests share it, to download them once."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder


def install(origin, repository, environment, folder, env=None):
    """Returns what the installed package says of its kernel."""
    python = environment / "bin" / "python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    requirement = f"git+{repository.as_uri()}"
    if origin == "wheel":
        call(*pip, "wheel", "--no-deps", repository, cwd=folder, env=env)
        [requirement] = folder.glob("*.whl")
    call(*pip, "uninstall", "--yes", "streamproc", cwd=folder)
    call(*pip, "install", "--no-compile", requirement, cwd=folder, env=env)
    code = "from streamproc import native; print(native.describe())"
    return call(python, "-I", "-c", code, cwd=folder).strip()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_with_no_compiler_and_says_so(origin, repository, environment, tmp_path):
    env = os.environ | {"CC": str(tmp_path / "no-compiler")}
    said = install(origin, repository, environment, tmp_path, env)
    assert said.endswith(
        "in Python, which is slower, because it was installed without a C compiler"
    )
    assert "orders.clean" in call(environment / "bin" / "streamproc", "demo", cwd=tmp_path)


@pytest.mark.usefixtures("compiled_kernel")
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_and_serves_the_page_after_an_install(
    origin, repository, environment, tmp_path
):
    assert install(origin, repository, environment, tmp_path).endswith("with the compiled kernel")

    story = call(environment / "bin" / "streamproc", "demo", cwd=tmp_path)
    assert "price_cents of orders.clean" in story

    port, page = free_port(), repository / "streamproc" / "web" / "page"
    serve = (environment / "bin" / "streamproc", "demo", "--serve", "--port", str(port))
    with subprocess.Popen(serve, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert any(f":{port}/#/lineage" in line for line in demo.stdout)
            for file in filter(Path.is_file, page.rglob("*")):
                path = "/" if file.name == "index.html" else f"/page/{file.relative_to(page)}"
                status, _, body = request(port, "GET", path)
                assert (status, body) == (200, file.read_bytes()), path
            licence = request(port, "GET", "/page/vendor/dagre.LICENSE.txt")[2]
            assert b"Permission is hereby granted" in licence
        finally:
            demo.terminate()
