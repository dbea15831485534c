"""Kinds of argument that several commands take."""

from typing import Any

import click

from streamproc.model.times import read_time, wall_clock_ms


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
            return read_time(value, wall_clock_ms())
        except ValueError as error:
            self.fail(str(error), param, ctx)


NAME = _Name()
TIME = _Time()
"""Gives epoch milliseconds."""
