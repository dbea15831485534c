"""How a drop is matched with the write before it, where no parent run connects them."""

_WINDOW_US = 6 * 3_600_000_000
_WINDOWS = 4 * 35


def part_of_drop(time_us: int | None) -> str:
    """Its `Report.part`, for a job that is made up and so stands for many pipelines.

    The job keeps one drop for each window of the last 35 days, so that one pipeline's drop does not
    take the place of another's, and the state stops growing.
    """
    return "" if time_us is None else f"drop {time_us // _WINDOW_US % _WINDOWS}"


def is_soon_after(drop_us: int | None, write_us: int | None) -> bool:
    """Whether it is in the write's window of 6 hours, or in the next."""
    if drop_us is None or write_us is None:
        return False
    return drop_us // _WINDOW_US - write_us // _WINDOW_US in (0, 1)
