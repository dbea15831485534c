"""State directories as a crash leaves them, and ways to damage them."""

import shutil

from streamproc.state.rocks import Database
from tests.support.runtime_events import event, load

EVENTS = [event(f"raw.t{n}", f"mart.t{n}", "a>b") for n in range(120)]


def crashed_state(folder):
    """A third of `EVENTS` is in a table file, and the rest in the log, in four commits."""
    running = folder.with_name("running")
    with Database(running) as database:
        load(database, *EVENTS[:40])
    with Database(running) as database:
        for start in range(40, 120, 20):
            load(database, *EVENTS[start : start + 20])
        shutil.copytree(running, folder)
    shutil.rmtree(running)
    return folder


def file_of(folder, pattern):
    return max((folder / "rocksdb").glob(pattern), key=lambda file: file.stat().st_size)


def flip(file, offset, bits=0xFF):
    content = bytearray(file.read_bytes())
    content[offset] ^= bits
    file.write_bytes(content)


def flip_middle(file):
    flip(file, file.stat().st_size // 2)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
