"""`python -m streamproc.client.stub` rewrites `methods.pyi`, which editors and mypy read."""

import re
from inspect import signature
from pathlib import Path
from textwrap import indent

from streamproc.client.methods import Methods
from streamproc.client.questions import questions

PATH = Path(__file__).with_name("methods.pyi")

_HEAD = """\
# Written by `python -m streamproc.client.stub`. Do not edit.
# ruff: noqa
# fmt: off
from typing import *
"""


def stub_text() -> str:
    methods = []
    for name in questions():
        method = getattr(Methods, name)
        docstring = method.__doc__.replace("\\", "\\\\").replace('"""', "'''")
        body = indent(f'"""{docstring}\n"""', "    ")
        head = str(signature(method)).replace("typing.", "").replace("NoneType", "None")
        methods.append(indent(f"def {name}{head}:\n{body}\n", "    "))
    text = "\n".join(methods)
    modules = sorted(set(re.findall(r"\b(streamproc(?:\.[a-z_0-9]+)+)\.[A-Z_]", text)))
    imports = "".join(f"import {module}\n" for module in modules)
    return f"{_HEAD}{imports}\nclass Methods:\n{text}"


if __name__ == "__main__":
    PATH.write_text(stub_text(), "utf-8")
