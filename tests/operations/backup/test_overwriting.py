from tests.support.commands import streamproc


def test_an_export_replaces_only_an_export(tmp_path):
    state, other, export = (str(tmp_path / name) for name in ("state", "other.toml", "export"))
    streamproc("demo", "--state", state)
    (tmp_path / "other.toml").write_text("precious")
    assert streamproc("state", "export", other, "--state", state).exit_code == 1
    assert (tmp_path / "other.toml").read_text() == "precious"
    for _ in range(2):
        assert streamproc("state", "export", export, "--state", state).exit_code == 0


def test_a_rewind_into_the_future_is_refused(tmp_path):
    result = streamproc("rewind", "--to", "2999-01-01T00:00Z", "--state", str(tmp_path))
    assert result.exit_code == 2 and "in the future" in result.stderr
