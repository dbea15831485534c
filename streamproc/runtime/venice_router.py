"""Asking a Venice router about a store. Every call blocks."""

import asyncio
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError
from urllib.request import urlopen

import msgspec
from msgspec import Struct

from streamproc.aio import in_daemon_thread
from streamproc.config.settings import MIB, Source
from streamproc.envelopes.venice.avro import check_schema
from streamproc.envelopes.venice.partitioner import DEFAULT_PARTITIONER
from streamproc.naming.credentials import without_credentials
from streamproc.runtime.waits import Wait
from streamproc.stages.ingest.venice.store_info import (
    MissingAnswer,
    Partitioning,
    RouterRequest,
    RouterResponse,
)

R = TypeVar("R")

_TIMEOUT_SECONDS = 5

_MAX_REPLY_BYTES = 16 * MIB


class RouterError(Exception):
    """The router gave no usable answer. That says nothing about any record, so ask again later."""


class _Schema(Struct, rename="camel"):
    schema_str: str


class _CurrentVersion(Struct, rename="camel"):
    current_version: int


class _Partitioner(Struct, rename="camel"):
    partitioner_class: str | None = None
    amplification_factor: int = 1


class _Version(Struct, rename="camel"):
    number: int
    partition_count: int = 0
    partitioner_config: _Partitioner | None = None


class _Store(Struct):
    versions: list[_Version]


def look_up(missing: MissingAnswer) -> None:
    missing.info.answers[missing.question] = _answer(missing.info.source, missing.question)


def current_version(source: Source) -> int | None:
    """None while the store has had no push."""
    version = _require(source, "current_version", _CurrentVersion).current_version
    return version if version > 0 else None


def _answer(source: Source, question: RouterRequest) -> RouterResponse:
    if question.about == "key_schema":
        text = _require(source, "key_schema", _Schema).schema_str
        try:
            check_schema(text)
        except ValueError as error:
            raise _failure(source, "key_schema", str(error)) from None
        return text
    if question.about == "value_schema":
        schema = _get(source, "value_schema", _Schema, f"/{question.number}")
        answer: RouterResponse = schema.schema_str if schema else None
    else:
        store = _get(source, "store_state", _Store)
        answer = _partitioning(store, question.number) if store else None
    if answer is None:
        # A proxy with no router behind it also says 404, and that must make no dead letter.
        _require(source, "key_schema", _Schema)
    return answer


def _partitioning(store: _Store, number: int) -> Partitioning | None:
    for version in store.versions:
        if version.number == number and version.partition_count > 0:
            partitioner = version.partitioner_config or _Partitioner()
            is_default = (
                partitioner.partitioner_class == DEFAULT_PARTITIONER
                and partitioner.amplification_factor == 1
            )
            return Partitioning(version.partition_count, is_default)
    return None


def _require(source: Source, resource: str, reply_type: type[R]) -> R:
    if (reply := _get(source, resource, reply_type)) is None:
        raise _failure(source, resource, "no such store; check its name and router_url")
    return reply


def _get(source: Source, resource: str, reply_type: type[R], rest: str = "") -> R | None:
    url = f"{(source.router_url or '').rstrip('/')}/{resource}/{source.venice_store}{rest}"
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(_MAX_REPLY_BYTES), type=reply_type)
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.NOT_FOUND:
            return None
        raise _failure(source, resource, f"it answered {error.code}") from None
    except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
        raise _failure(source, resource, str(getattr(error, "reason", error))) from None


def _failure(source: Source, resource: str, cause: str) -> RouterError:
    router = without_credentials(source.router_url or "")
    return RouterError(
        f"cannot get /{resource}/{source.venice_store} from the router at {router}: {cause}"
    )


async def wait_for_answer(
    missing: MissingAnswer, wait: Wait, first_pause: float, longest_pause: float
) -> None:
    pause = first_pause
    while True:
        try:
            await in_daemon_thread(partial(look_up, missing))
            return wait.end()
        except RouterError as error:
            wait.report("the router", f": {error}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, longest_pause)
