"""The results of `sinks plan` and `sinks diff`, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from streamproc.cli.output.text import counted, dataset_label, printable
from streamproc.config.sinks import Sink
from streamproc.model.edges import dataset_as_json
from streamproc.sinks.survey import CatalogDiff, DeliveryPreview, EntryKind, Survey, SurveyEntry

MAX_LISTED = 20
"""How many entries of each kind the text lists."""


def preview_lines(sink: Sink, preview: DeliveryPreview) -> Iterator[str]:
    counts = preview.survey.counts
    yield (
        f"Sink {sink.name} would add {counted(counts['add'], 'item')}, "
        f"update {counts['update']:,} and remove {counts['remove']:,}; "
        f"{preview.unchanged_items:,} are as they were sent."
    )
    yield from _entry_lines(preview.survey, "add", "update", "remove")
    if preview.removed_edges:
        is_over = preview.removed_edges > sink.settings.max_removals
        remark = ", which is over max_removals" if is_over else ""
        yield f"That takes away {counted(preview.removed_edges, 'edge')} or details{remark}."
    datasets = counted(preview.datasets, "dataset")
    if preview.known_datasets is None:
        yield f"The catalog cannot say which of our {datasets} it knows."
    else:
        yield f"The catalog knows {preview.known_datasets:,} of our {datasets}."
        yield from _entry_lines(preview.survey, "unknown")


def preview_document(sink: Sink, preview: DeliveryPreview) -> dict[str, Any]:
    survey = preview.survey
    writes = survey.of_kind("add", "update", "remove")
    return {
        "sink": sink.name,
        "add": survey.counts["add"],
        "update": survey.counts["update"],
        "remove": survey.counts["remove"],
        "unchanged": preview.unchanged_items,
        "names": preview.datasets,
        "removed_edges": preview.removed_edges,
        "known_names": preview.known_datasets,
        "unknown": [entry.item for entry in survey.of_kind("unknown")],
        "writes": [_entry_document(entry, detail_key="body") for entry in writes],
    }


def diff_lines(sink: Sink, diff: CatalogDiff) -> Iterator[str]:
    counts = diff.survey.counts
    yield (
        f"Sink {sink.name}: {counts['missing']:,} missing, {counts['extra']:,} extra, "
        f"in {counted(diff.compared_items, 'item')}."
    )
    yield from _entry_lines(diff.survey, "missing", "extra")


def diff_document(sink: Sink, diff: CatalogDiff) -> dict[str, Any]:
    return {
        "sink": sink.name,
        "items": diff.compared_items,
        "missing": diff.survey.counts["missing"],
        "extra": diff.survey.counts["extra"],
        "differences": [_entry_document(each, detail_key="edge") for each in diff.survey.entries],
    }


def _entry_lines(survey: Survey, *kinds: EntryKind) -> Iterator[str]:
    for kind in kinds:
        listed = survey.of_kind(kind)
        for entry in listed:
            target = f"{dataset_label(entry.target)}  " if entry.target else ""
            text = entry.detail if isinstance(entry.detail, str) else entry.item
            yield f"  {kind:<8}{target}{printable(text)}"
        if more := survey.counts[kind] - len(listed):
            yield f"  {kind:<8}{more:,} more; --json lists them all"


def _entry_document(entry: SurveyEntry, detail_key: str) -> dict[str, Any]:
    target = dataset_as_json(entry.target) if entry.target else None
    return {"op": entry.kind, "target": target, "item": entry.item, detail_key: entry.detail}
