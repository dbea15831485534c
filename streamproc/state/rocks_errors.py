"""What an error of RocksDB means. It tells them apart only by their text."""

import errno
import os
from pathlib import Path


def is_damage(error: Exception) -> bool:
    """Whether an error of RocksDB says that a file is damaged or missing."""
    text = str(error)
    signs = (os.strerror(errno.ENOENT), os.strerror(errno.EIO))
    return text.startswith(("Corruption", "Not implemented")) or any(s in text for s in signs)


def failure_message(verb: str, folder: Path, error: Exception) -> str:
    message = f"cannot {verb} the state in {folder}"
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        return (
            f"{message}: there is no room on its disk ({error}). Free some space, or move the "
            "folder to a larger disk, and start again; nothing that was committed is lost"
        )
    return f"{message}: {error}"
