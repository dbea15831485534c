"""Every page with a line `shop=...` runs as it is written, on the shop's events."""

import re

import pytest

from tests.support.paths import CHECKOUT

PAGES = sorted(
    page.name
    for page in (CHECKOUT / "docs").glob("*.md")
    if re.search(r"(?m)^shop=", page.read_text("utf-8"))
)

EVERY_KIND_OF_BLOCK = """
```sh
cd "$(mktemp -d)"
echo one \\
  two > words
```

```toml
# a.toml
price = "$5"
```

```console
$ cat words - <<'END'
three
END
one two
three
```

```python
print(open("a.toml").read().split()[-1])
```

```text
"$5"
```

```pycon
>>> 6 * 7
42
```
"""


@pytest.mark.parametrize("page", PAGES)
def test_a_how_to_page(shell, curl, page):
    shell.follow(page, patience=40)


def test_every_kind_of_block_is_run(shell):
    shell.follow_text(EVERY_KIND_OF_BLOCK)


@pytest.mark.parametrize("shown", ["\none two\n", '\n"$5"\n', "\n42\n"])
def test_a_wrong_output_of_any_kind_is_noticed(shell, shown):
    with pytest.raises(AssertionError, match="The page shows"):
        shell.follow_text(EVERY_KIND_OF_BLOCK.replace(shown, "\nwrong\n"))
