"""The words for errors of the libraries that decode and connect."""

import errno
import socket
import ssl
from typing import Annotated, Literal

import msgspec
import pytest
from aiohttp import ServerDisconnectedError
from aiokafka import errors

from streamproc.kafka.clients import kafka_call
from streamproc.kafka.errors import KafkaFailure
from streamproc.model.errors import connection_fault, decoding_fault, system_fault


@pytest.mark.parametrize(
    ("text", "kind", "sentence"),
    [
        ("[1]", list[str | None], "Expected text or null, got a whole number, at `$[0]`"),
        ('"secret"', Literal["a"], "The value is not one of those allowed"),
        ("1.5", Annotated[float, msgspec.Meta(lt=1)], "Expected a number below 1.0"),
        ("[]", dict[str, int], "Expected an object, got an array"),
    ],
)
def test_a_value_of_the_wrong_type(text, kind, sentence):
    with pytest.raises(msgspec.ValidationError) as raised:
        msgspec.json.decode(text, type=kind)
    assert decoding_fault(raised.value) == sentence


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (TimeoutError(), "it took too long"),
        (socket.gaierror(-2, "Name or service not known"), "its host name was not found"),
        (OSError(errno.ECONNREFUSED, "through user:secret@proxy"), "connection refused"),
        (ServerDisconnectedError(), "the connection broke off"),
    ],
)
def test_a_request_without_an_answer(error, words):
    assert connection_fault(error) == words


def test_an_error_of_the_system():
    assert system_fault(OSError(13, "Permission denied")) == "Permission denied"
    refusal = ssl.SSLError(1, "[SSL: WRONG_VERSION_NUMBER] wrong version number (_ssl.c:1006)")
    assert system_fault(refusal) == "wrong version number"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (errors.NotLeaderForPartitionError(), "not leader for partition"),
        (errors.KafkaConnectionError("it was closed"), "connection: it was closed"),
    ],
)
async def test_an_error_of_kafka(error, words):
    with pytest.raises(KafkaFailure, match=f"^{words}$"):
        async with kafka_call():
            raise error
