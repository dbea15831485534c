"""The HTTP client of a Venice router, which knows a store's schemas and versions.

Every call blocks, and tries once. `venice_retry` has the retries.
"""

import logging
from functools import cache
from http import HTTPStatus
from http.client import HTTPException, InvalidURL
from typing import TypeVar
from urllib.error import HTTPError
from urllib.request import urlopen

import msgspec
from msgspec import Struct

from streamproc.config.settings import MIB, Source
from streamproc.envelopes.venice.avro import check_schema
from streamproc.envelopes.venice.partitioner import DEFAULT_PARTITIONER
from streamproc.model.errors import decoding_fault, system_fault
from streamproc.naming.credentials import address_without_credentials
from streamproc.stages.ingest.venice.store_info import (
    MissingAnswer,
    Partitioning,
    RouterRequest,
    RouterResponse,
    StoreInfo,
)

log = logging.getLogger(__name__)

Reply = TypeVar("Reply")

_TIMEOUT_SECONDS = 5

_MAX_REPLY_BYTES = 16 * MIB


class RouterError(Exception):
    """The router gave no usable answer. That says nothing about any record, so ask again later."""


class _InternalError(RouterError):
    """The router answered 500."""


class _SchemaReply(Struct, rename="camel"):
    schema_str: str


class _CurrentVersionReply(Struct, rename="camel"):
    current_version: int


class _Partitioner(Struct, rename="camel"):
    partitioner_class: str | None = None
    amplification_factor: int = 1


class _Version(Struct, rename="camel"):
    number: int
    partition_count: int = 0
    partitioner_config: _Partitioner | None = None


class _StoreReply(Struct):
    versions: list[_Version]


def look_up(missing: MissingAnswer) -> None:
    """Fetch what a stage lacked, and put it where the stage finds it on its next try."""
    info, request = missing.info, missing.request
    if request.about == "dictionary":
        info.answers[request] = _fetch_dictionary(info, request.number)
    else:
        info.answers[request] = _fetch(info.source, request)


def current_version(source: Source) -> int | None:
    """The version that the store serves, or None while it has had no push."""
    version = _require(source, "current_version", _CurrentVersionReply).current_version
    return version if version > 0 else None


def _fetch(source: Source, request: RouterRequest) -> RouterResponse:
    """The router's answer. None means that the store has no such schema or version."""
    if request.about == "key_schema":
        text = _require(source, "key_schema", _SchemaReply).schema_str
        try:
            check_schema(text)
        except ValueError as error:
            raise _router_error(source, "key_schema", str(error)) from None
        return text
    if request.about == "value_schema":
        schema = _get(source, "value_schema", _SchemaReply, f"/{request.number}")
        answer: RouterResponse = schema.schema_str if schema else None
    else:
        try:
            store = _get(source, "store_state", _StoreReply)
        except _InternalError:
            # Venice's router fails on every store that it has cached, so waiting would not help.
            _require(source, "key_schema", _SchemaReply)
            _warn_of_unknown_partitioning(source.id)
            return None
        answer = _partitioning(store, request.number) if store else None
    if answer is None:
        # A proxy with no router behind it also says 404, and that must make no dead letter.
        _require(source, "key_schema", _SchemaReply)
    return answer


@cache
def _warn_of_unknown_partitioning(source_id: str) -> None:
    log.warning(
        'The source "%s" goes on without its store\'s partitioning: the router answers 500 to '
        "/store_state. If a view's records have offsets but no sp-upstream-partition, set "
        "upstream_partitions to have their replays dropped.",
        source_id,
    )


def _fetch_dictionary(info: StoreInfo, version: int) -> bytes | None:
    """No router serves a dictionary, so it is read from the version topic."""
    from streamproc.kafka.errors import KafkaFailure, TopicError
    from streamproc.runtime.venice_dictionary import read_dictionary  # slow to import

    assert info.kafka
    topic = f"{info.source.venice_store}_v{version}"
    try:
        return read_dictionary(info.kafka, topic)
    except (KafkaFailure, TopicError) as error:
        raise RouterError(
            f'cannot read the zstd dictionary of "{topic}" from Kafka at {info.kafka.brokers}: '
            f"{error}"
        ) from None


def _partitioning(store: _StoreReply, number: int) -> Partitioning | None:
    for version in store.versions:
        if version.number == number and version.partition_count > 0:
            partitioner = version.partitioner_config or _Partitioner()
            is_default = (
                partitioner.partitioner_class == DEFAULT_PARTITIONER
                and partitioner.amplification_factor == 1
            )
            return Partitioning(version.partition_count, is_default)
    return None


def _require(source: Source, resource: str, reply_type: type[Reply]) -> Reply:
    """Get a resource that every store has."""
    reply = _get(source, resource, reply_type)
    if reply is None:
        raise _router_error(source, resource, "no such store; check its name and router_url")
    return reply


def _get(source: Source, resource: str, reply_type: type[Reply], subpath: str = "") -> Reply | None:
    """Get and decode a resource of the store, or return None for a 404."""
    url = f"{(source.router_url or '').rstrip('/')}/{resource}/{source.venice_store}{subpath}"
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(_MAX_REPLY_BYTES), type=reply_type)
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.NOT_FOUND:
            return None
        failure = _router_error(source, resource, f"it answered {error.code}")
        if error.code == HTTPStatus.INTERNAL_SERVER_ERROR:
            raise _InternalError(*failure.args) from None
        raise failure from None
    except InvalidURL:  # its text quotes the URL's password
        raise _router_error(source, resource, "router_url is not valid, or has a login") from None
    except msgspec.DecodeError as error:
        raise _router_error(source, resource, decoding_fault(error)) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = system_fault(getattr(error, "reason", error))
        raise _router_error(source, resource, cause) from None


def _router_error(source: Source, resource: str, cause: str) -> RouterError:
    router = address_without_credentials(source.router_url or "")
    return RouterError(
        f"cannot get /{resource}/{source.venice_store} from the router at {router}: {cause}"
    )
