"""The cache of the jobs stage stays within its weight."""

from streamproc.stages.jobs.recent import Recent


def test_the_least_recently_used_goes_first_and_one_too_heavy_displaces_none():
    recent = Recent(10)
    recent.put("a", 1, 4)
    recent.put("b", 2, 4)
    recent.put("b", 3, 5)
    assert recent.get("a") == 1
    recent.put("c", 4, 2)
    recent.put("d", 5, 11)
    assert [recent.get(key) for key in "abcd"] == [1, None, 4, None]
