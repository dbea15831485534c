"""The limits of a container are read from either version of cgroups."""

import os

import pytest

from streamproc.runtime import machine

V1 = "4:memory:/a/b\n1:cpu,cpuacct:/docker/outside\n0::/\n"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        (None, {}, 16, None),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, 16, None),
        ("0::/\n", {"cpu.max": "250000 100000", "memory.max": "1000"}, 2, 1000),
        ("0::/\n", {"cpu.max": "50000 100000"}, 1, None),
        ("0::/a/b\n", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "400000 100000"}, 3, None),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16, None),
        (V1, {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4, None),
        (V1, {"memory/a/memory.limit_in_bytes": "2000"}, 16, 2000),
    ],
)
def test_the_tightest_limit_holds(tmp_path, monkeypatch, membership, files, cores, memory):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    whole = machine.usable_memory_bytes()
    for name, text in (files | ({"self": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.usable_cores(), machine.usable_memory_bytes()) == (cores, memory or whole)
