"""Kinds of argument that several commands take."""

import time
from typing import Any

import click

from streamproc.model.times import read_time


class _Name(click.ParamType):
    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not value:
            self.fail("it cannot be empty", param, ctx)
        try:
            return str(value.encode().decode())
        except UnicodeEncodeError:
            self.fail("it must be UTF-8", param, ctx)


class _Time(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return read_time(value, time.time_ns() // 1_000_000)
        except ValueError as error:
            self.fail(str(error), param, ctx)


NAME = _Name()
TIME = _Time()
"""Gives epoch milliseconds."""
