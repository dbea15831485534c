"""Finds the dataset that a partition's folder, a part file or a decorator belongs to."""

import re
from datetime import date
from urllib.parse import unquote

from streamproc.model.partitions import PartitionValues

_KEY_VALUE = re.compile(r"(\w+)=([^=]*)")
_PART_FILE = re.compile(
    r"""  part-(?:[mr]-)?\d{5}(?:[-._].*)?                   # Spark, MapReduce
        | part-[0-9a-f]{8}-[0-9a-f-]{27}-\d+(?:\..*)?        # Flink
        | part[-.]\d+\.parquet                               # Arrow, Dask
        | 0\d{5}_\d+(?:_copy_\d+)?(?:\.\w+)?                 # Hive
        | bucket_\d{5}(?:_\d+)? | base_\d{7}(?:_v\d+)?       # Hive's transactional tables
        | (?:delete_)?delta_\d{7}_\d{7}(?:_v?\d+)?
        | \*(?:\.[\w.]+)?                                    # every file of a folder
        | _SUCCESS""",
    re.VERBOSE,
)
# In a partition folder, `orders.parquet` may be one of several datasets. These are not.
_NAMELESS_FILE = re.compile(r"(?:data(?:_\d+)?|[0-9a-f-]{32,})\.[\w.]+")
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_TIME = r"(?:[T ]\d[\d:.-]*Z?)?"
# By the number of folders. Six digits are as likely an id as a month, and are left alone.
_DATES = (
    (4, re.compile(rf"{_YEAR}/(?P<month>\d\d)/(?P<day>\d\d)/(?P<hour>[01]\d|2[0-3])")),
    (3, re.compile(rf"{_YEAR}/(?P<month>\d\d)/(?P<day>\d\d)")),
    (2, re.compile(rf"{_YEAR}/(?P<month>\d\d)")),
    (1, re.compile(rf"{_YEAR}(?P<dash>-?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d){_TIME}")),
    (1, re.compile(rf"{_YEAR}-(?P<month>\d\d)")),
)
# BigQuery allows neither sign in a table's own name. `@` chooses a time, and `$` a partition.
_DECORATED = re.compile(r"(.+\.[^.$@]+)(?:\$(-?\w+))?(?:@-?\d+(?:--?\d*)?)?")
_PARTITION_TIME = re.compile(r"(\d{4})(\d\d)(\d\d)?(\d\d)?")


def split_decorator(name: str, applied: list[str]) -> tuple[str, PartitionValues]:
    """A BigQuery table without its decorator, such as `$20260131`, and the partition in that."""
    found = _DECORATED.fullmatch(name)
    if not found or found[1] == name:
        return name, ()
    applied.append("A partition or a snapshot belongs to its table.")
    if not found[2]:
        return found[1], ()
    time = _PARTITION_TIME.fullmatch(found[2])
    dated = _date_at_end([found[1], *filter(None, time.groups())]) if time else None
    return found[1], (("date", dated[1]) if dated else ("partition", found[2]),)


def split_partition(
    path: tuple[str, ...], applied: list[str]
) -> tuple[tuple[str, ...], PartitionValues]:
    """A path without its partition folders and part file, and the values in those folders.

    Only the end of a path is cut: `env=prod/orders` is a dataset of its own.
    """
    kept = list(path)
    values: dict[str, str] = {}
    if "_delta_log" in kept:
        applied.append("A Delta log belongs to its table.")
        del kept[kept.index("_delta_log") :]
    while kept:
        in_partition = len(kept) > 1 and _KEY_VALUE.fullmatch(kept[-2])
        if _PART_FILE.fullmatch(kept[-1]) or (in_partition and _NAMELESS_FILE.fullmatch(kept[-1])):
            applied.append("A part file belongs to its folder.")
            kept.pop()
        elif pair := _KEY_VALUE.fullmatch(kept[-1]):
            applied.append("A partition folder belongs to its dataset.")
            values.setdefault(pair[1], unquote(pair[2]))
            kept.pop()
        elif dated := _date_at_end(kept):
            applied.append("A date folder belongs to its dataset.")
            folders, text = dated
            values.setdefault("date", text)
            del kept[-folders:]
        else:
            break
    return tuple(kept), tuple(sorted(values.items()))


def _date_at_end(path: list[str]) -> tuple[int, str] | None:
    """The number of folders that make a date, and that date. It is never the whole path."""
    if not path[-1][:1].isdigit():
        return None
    for count, pattern in _DATES:
        if len(path) > count and (found := pattern.fullmatch("/".join(path[-count:]))):
            day = found.groupdict().get("day")
            try:
                text = date(int(found["year"]), int(found["month"]), int(day or 1)).isoformat()
            except ValueError:
                continue
            if hour := found.groupdict().get("hour"):
                return count, f"{text}T{hour}"
            return count, text if day else text[:7]
    return None
