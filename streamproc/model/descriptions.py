"""What an event says to describe a dataset: its owners, tags, text and typed columns."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, msgpack

from streamproc.model.datasets import Dataset
from streamproc.model.schemas import Column

Role = Literal["declares", "writes", "reads"]
"""What the job that describes a dataset does with it."""


class Tag(Struct, frozen=True, order=True, array_like=True, gc=False):
    """A label on a dataset, or on one of its columns."""

    name: str
    """Such as `pii`, or with a value, `classification=email`."""
    column: str = ""


class Description(Struct, frozen=True, array_like=True):
    """Each part is None where it is not said. An empty one removes what the job said before."""

    owners: tuple[str, ...] | None = None
    text: str | None = None
    tags: tuple[Tag, ...] | None = None
    column_texts: tuple[tuple[str, str], ...] | None = None
    columns: tuple[Column, ...] | None = None
    """All of them, in order."""
    some_columns: tuple[Column, ...] | None = None
    """A list that may be partial, or of a run that may yet fail."""
    job_owners: tuple[str, ...] | None = None
    job_tags: tuple[Tag, ...] | None = None


NOT_DESCRIBED = Description()

Subject = tuple[Dataset | None, Role, Description]
"""With no dataset, it describes the job, and so goes with each dataset of the event."""


def encode_descriptions(subjects: Iterable[Subject]) -> bytes:
    """For `Report.descriptions`. A rerun's bytes are passed on and compared, and never decoded."""
    said = [subject for subject in subjects if subject[2] != NOT_DESCRIBED]
    return msgpack.encode(said) if said else b""


decode_descriptions = msgpack.Decoder(list[Subject]).decode
