"""Gives freed memory back to the system.

glibc keeps what is freed in the middle of its heap. RocksDB's write buffers lie there among cached
blocks, so a process that keeps writing would hold some 150 MB that it does not use.
"""

import ctypes
import platform

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(ctypes.c_size_t(0))
