"""The facets that tell how a run went. A malformed one counts as absent."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Raw

from streamproc.formats.building import keyword
from streamproc.formats.error_text import safe_error
from streamproc.formats.format import Context
from streamproc.formats.openlineage.decoding import ABSENT, Facet, Shape, lenient
from streamproc.formats.openlineage.events import LineageEvent, RunFacets
from streamproc.model.datasets import Dataset
from streamproc.model.outcomes import (
    DECLARED,
    MAX_LABEL_LENGTH,
    Assertion,
    Outcome,
    worst_assertions,
)


class _Error(Facet):
    message: str


class _DbtRun(Facet, rename=None):
    invocation_id: str


class _Statistics(Facet):
    row_count: Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _OutputFacets(Shape):
    output_statistics: _Statistics | None = None


class _Assertion(Shape):
    success: bool
    assertion: str = ""
    name: str | None = None
    column: str | None = None
    severity: str | None = None
    actual: Raw = ABSENT
    params: Raw = ABSENT


class _Assertions(Facet):
    assertions: list[Raw]


class _Facets(Shape):
    data_quality_assertions: Raw = ABSENT


class _Tested(Shape):
    namespace: str
    name: str
    facets: _Facets | None = None
    input_facets: _Facets | None = None
    output_facets: _Facets | None = None


class _TestedDatasets(Shape):
    inputs: list[_Tested] | None = None
    outputs: list[_Tested] | None = None


_decode_error = lenient(_Error)
_decode_dbt_run = lenient(_DbtRun)
_decode_output_facets = lenient(_OutputFacets)
_decode_tested = lenient(_TestedDatasets)
_decode_assertions = lenient(_Assertions)
_decode_assertion = lenient(_Assertion)


def outcome_of(
    context: Context,
    event: LineageEvent,
    facets: RunFacets,
    outputs: Sequence[tuple[Dataset, object]],
    value: bytes,
    *,
    has_failed: bool,
) -> Outcome | None:
    """`outputs` has the dataset of each of the event's. Most events say nothing, and get None."""
    if not event.run:
        return DECLARED
    counts = []
    for place, output in enumerate(event.outputs or ()):
        stated = _decode_output_facets(output.output_facets)
        if stated and stated.output_statistics:
            counts.append((outputs[place][0], stated.output_statistics.row_count))
    # The facets of datasets are the key of the rerun cache, so this one is decoded apart.
    has_tests = b"Q" in value and b"dataQualityAssertions" in value  # one byte is quick to find
    tests = list(_assertions(context, value)) if has_tests else ()
    if not (tests or has_failed or facets.dbt_run is not ABSENT):
        return Outcome(tuple(dict(sorted(counts)).items())) if counts else None

    dbt_run = _decode_dbt_run(facets.dbt_run)
    error = _decode_error(facets.error_message) or _decode_error(facets.spark_exception)
    # dbt lists a test that it skipped as one that failed, but with no count of rows.
    skips = dbt_run is not None and not error
    results = [result for result, was_counted in tests if was_counted or not skips]
    has_fault = any(each.result == "failed" for each in results)
    was_skipped = has_failed and len(results) < len(tests) and not has_fault
    is_aborted = keyword(event.event_type) == "ABORT"
    if is_aborted and skips:  # how its structured logs tell of a model or a test that it skipped
        results, was_skipped, is_aborted = [], True, False
    return Outcome(
        row_counts=tuple(dict(sorted(counts)).items()),
        error=safe_error(error.message) if error and has_failed else "",
        assertions=worst_assertions(results),
        status="aborted"
        if is_aborted
        else "skipped"
        if was_skipped
        else "failed"
        if has_failed
        else "",
        invocation=dbt_run.invocation_id[:MAX_LABEL_LENGTH] if dbt_run else "",
    )


def _assertions(context: Context, value: bytes) -> Iterator[tuple[Assertion, bool]]:
    """Each with False if it did not hold, and lacks a count that its producer would give."""
    event = _decode_tested(Raw(value)) or _TestedDatasets()
    for tested in (*(event.inputs or ()), *(event.outputs or ())):
        for facets in filter(None, (tested.facets, tested.input_facets, tested.output_facets)):
            listed = _decode_assertions(facets.data_quality_assertions)
            if not listed or listed.deleted:
                continue
            dataset = context.dataset(tested.namespace, tested.name)
            for each in filter(None, map(_decode_assertion, listed.assertions)):
                only_warns = keyword(each.severity) in ("WARN", "WARNING", "INFO")
                result = Assertion(
                    "passed" if each.success else "warned" if only_warns else "failed",
                    dataset,
                    _label(each.name or each.assertion),
                    _label(each.column or ""),
                )
                # Releases with no `params` have no `actual` either.
                yield result, each.success or each.actual != ABSENT or each.params == ABSENT


def _label(text: str) -> str:
    """A name that is not a plain one may be a condition, with its literals."""
    text = text[:MAX_LABEL_LENGTH]
    return text if text.replace(".", "_").isidentifier() else safe_error(text)
