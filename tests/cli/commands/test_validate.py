import pytest
from click.testing import CliRunner

from streamproc.cli import main
from tests.support.paths import CHECKOUT

EXAMPLE = str(CHECKOUT / "config" / "streamproc.toml")


def validate(*arguments):
    return CliRunner().invoke(main, ["validate", *arguments])


@pytest.mark.parametrize("option", [[], ["--config"]])
def test_a_valid_file_is_summarised(option):
    result = validate(*option, EXAMPLE)
    assert result.exit_code == 0
    assert "is valid" in result.stdout
    assert "orders: orders-by-region (plain, records) -> orders-changes" in result.stdout


@pytest.mark.parametrize("option", [[], ["--config"]])
def test_an_invalid_file_exits_with_2(option, tmp_path):
    (tmp_path / "c.toml").write_text('nme = "a"')
    result = validate(*option, str(tmp_path / "c.toml"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert 'c.toml: nme: unknown key (did you mean "name"?)' in result.stderr


def test_no_file_shows_the_defaults():
    assert "These are the defaults" in validate().stdout


def test_two_files_are_refused():
    assert validate(EXAMPLE, "--config", EXAMPLE).exit_code == 2
