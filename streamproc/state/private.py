"""Files and folders for their owner only, whatever the umask: raw records may hold passwords."""

import os
import stat
from pathlib import Path


def make_private_folder(path: Path) -> None:
    """Create a folder, or close an existing one to other users, and with it all that it holds."""
    path.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    if path.stat().st_uid == os.geteuid():  # only its owner may decide, as for a mounted volume
        path.chmod(stat.S_IRWXU)


def private_opener(path: str, flags: int) -> int:
    """An `opener` for `open`. It leaves a device, a pipe and another user's file as they are."""
    mode = stat.S_IRUSR | stat.S_IWUSR
    descriptor = os.open(path, flags, mode)
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
        os.fchmod(descriptor, mode)
    return descriptor
