"""A sighting is one run's claim on one slot. The graph at a past time is worked out from them."""

from msgspec import Struct, msgpack

from streamproc.model.messages import RunInfo


class Sighting(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """That a run made a claim, whether or not it ever was the slot's newest."""

    at_us: int
    """The event time from which it counts, or 0 if it has none."""
    run_info: RunInfo
    digest: bytes
    """Of the claim. Empty for an upsert that ended the claims of lower rank."""
    retracted: bool = False
    """It takes back an equal sighting, because the run has failed or has said more."""


encode_sightings = msgpack.Encoder().encode
decode_sightings = msgpack.Decoder(list[Sighting]).decode
