"""Asks Git which files have changed, and what they held before."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class GitError(Exception):
    """Git is missing, or refused."""


class Base(NamedTuple):
    """The commit that a working tree is compared with."""

    root: Path
    commit: str

    def changes(self) -> dict[Path, Path]:
        """Map each path that differs, committed or not, to the path that it had before."""
        options = ["--name-status", "-z", "--find-renames", "--no-relative"]
        fields = iter(_fields(_git(self.root, "diff", *options, self.commit, "--")))
        changed = {}
        for status in fields:
            old = self.root / next(fields)
            changed[old] = old
            if status.startswith("R"):
                changed[self.root / next(fields)] = old
        for name in _fields(_git(self.root, "ls-files", "-z", "--others", "--exclude-standard")):
            changed[self.root / name] = self.root / name
        return changed

    def content(self, path: Path) -> bytes | None:
        """None if the commit has no such file."""
        try:
            name = path.relative_to(self.root).as_posix()
            return _git(self.root, "cat-file", "blob", f"{self.commit}:{name}")
        except (GitError, ValueError):
            return None


def merge_base(ref: str) -> Base:
    """Find where the working directory's branch left `ref`."""
    if ref.startswith("-"):
        raise GitError("a ref cannot begin with -")
    root = Path(os.fsdecode(_git(Path(), "rev-parse", "--show-toplevel").removesuffix(b"\n")))
    try:
        commit = _git(root, "rev-parse", "--verify", f"{ref}^{{commit}}").decode().strip()
    except GitError:
        raise GitError("Git has no such commit; is it fetched?") from None
    try:
        return Base(root, _git(root, "merge-base", commit, "HEAD").decode().strip())
    except GitError:
        raise GitError("it has no merge base with HEAD; fetch the whole history") from None


def branch_base() -> Base:
    """Where the branch left the main one or, if that is not known, its last commit."""
    for ref in ("origin/HEAD", "origin/main", "origin/master", "main", "master"):
        with suppress(GitError):
            return merge_base(ref)
    return merge_base("HEAD")


def _fields(output: bytes) -> list[str]:
    return [os.fsdecode(field) for field in output.split(b"\0")[:-1]]


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout
