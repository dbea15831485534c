"""Shell completion: dataset names, and scripts that take those as text.

Names come from events. Click's script for bash would expand a `*` in one and leave a `$(...)`
unquoted on the command line, and its script for fish would cut one at a comma.
"""

import os
import re
import signal
import sys
from typing import Any

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ZshComplete,
    add_completion_class,
    split_arg_string,
)

_MAX_NAMES = 500
_PATIENCE_SECONDS = 3


def complete_dataset(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """The names that begin so. On any error, or if the answer is slow, there are none."""
    signal.signal(signal.SIGALRM, lambda *_: sys.exit())  # which removes any temporary copy
    signal.alarm(_PATIENCE_SECONDS)
    try:
        with context:
            names, is_cut = _names_starting(context, typed)
    except Exception:
        return []
    finally:
        signal.alarm(0)
    usable = [
        name
        for name in names
        if name.startswith(typed) and name.isprintable() and not name.startswith("-")
    ]
    if is_cut:  # the shell must not fill in a beginning that only these first names share
        return [typed, *usable] if typed else []
    return usable


def _names_starting(context: click.Context, typed: str) -> tuple[list[str], bool]:
    from streamproc.cli.client import QueryClient, client_options
    from streamproc.queries.datasets.listing import DatasetPage, DatasetsQuery

    pages: list[DatasetPage] = []

    @click.command()
    @client_options
    def ask(client: QueryClient, **_: Any) -> None:
        pages.append(client.ask_graph(DatasetsQuery("", b"", _MAX_NAMES, typed)))

    assert ask.callback
    ask.callback(**{each.name: context.params.get(each.name) for each in ask.params if each.name})
    return sorted({each.name for each in pages[0].datasets}), pages[0].next is not None


def _expanded(words: list[str]) -> list[str]:
    """The shell gives words as they are typed, as in `--state ~/state` or `--url $URL`."""
    return [os.path.expanduser(os.path.expandvars(word)) for word in words]


@add_completion_class
class _Bash(BashComplete):
    # The line is split here, since bash splits its own words at the colons of a URL.
    source_template = """\
%(complete_func)s() {
    local line
    COMPREPLY=()
    while IFS= read -r line; do
        case $line in
            dir,*) compopt -o dirnames ;;
            file,*) compopt -o default ;;
            plain,*) COMPREPLY+=("${line#plain,}") ;;
        esac
    done < <(env COMP_WORDS="${COMP_LINE:0:COMP_POINT}" COMP_CWORD="$2" \\
        %(complete_var)s=bash_complete %(prog_name)s </dev/null 2>/dev/null)
}
complete -o nosort -F %(complete_func)s %(prog_name)s
"""

    def get_completion_args(self) -> tuple[list[str], str]:
        line, replaced = os.environ["COMP_WORDS"], os.environ["COMP_CWORD"]
        *words, typed = split_arg_string(f"{line}\0")  # the mark keeps an empty last word
        typed = typed.removesuffix("\0")
        before = line.removesuffix(replaced)
        self._quote = before[-1] if before.endswith(("'", '"')) else ""
        # Bash replaces only what follows the last colon, equals sign or open quote.
        kept = split_arg_string(f"{before}\0")[-1].removesuffix("\0")
        self._kept = len(kept.partition("=")[2] if kept.startswith("-") and "=" in kept else kept)
        return _expanded(words[1:]), typed

    def format_completion(self, item: CompletionItem) -> str:
        text = str(item.value)[self._kept :]
        if self._quote and re.search("'" if self._quote == "'" else r'["$`!\\]', text):
            return ""  # it would not be text inside this quote
        if not self._quote:
            text = re.sub(r"[^\w./:@,+=%-]", r"\\\g<0>", text)
        return f"{item.type},{text}"


@add_completion_class
class _Fish(FishComplete):
    source_template = """\
function %(complete_func)s
    for line in (env %(complete_var)s=fish_complete COMP_WORDS=(commandline -cp) \\
            COMP_CWORD=(commandline -ct) %(prog_name)s </dev/null 2>/dev/null)
        set -l item (string split --max 1 -- , $line)
        switch $item[1]
            case dir
                __fish_complete_directories $item[2]
            case file
                __fish_complete_path $item[2]
            case plain
                printf '%%s\\n' $item[2]
        end
    end
end
complete --no-files --command %(prog_name)s --arguments "(%(complete_func)s)"
"""

    def get_completion_args(self) -> tuple[list[str], str]:
        words, typed = super().get_completion_args()
        return _expanded(words), typed

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value}" + (f"\t{item.help}" if item.help else "")


@add_completion_class
class _Zsh(ZshComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        words, typed = super().get_completion_args()
        return _expanded(words), typed
