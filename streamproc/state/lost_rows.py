"""The note that a repair leaves in the graph lane when it could not save every row."""

from msgspec import Struct

from streamproc.model.times import format_time
from streamproc.state.tables import State, Table


class LostRows(Struct, frozen=True, array_like=True):
    repaired_ms: int
    has_holes: bool
    """Rows were lost among the others, so the tables may disagree with each other."""

    @property
    def remedy(self) -> str:
        steps = (
            "run `streamproc rewind --rebuild`, give all the input again"
            if self.has_holes
            else "give the latest files and HTTP events again, let Kafka be read"
        )
        return f"{steps}, and then run `streamproc rewind --reset repair`"

    @property
    def reason(self) -> str:
        """Why no answer may say that nothing uses a dataset."""
        return f"`state repair` lost rows at {format_time(self.repaired_ms)}; {self.remedy}"


LOST_ROWS = Table("lost-rows", LostRows, on_rebuild="merge")
"""One row, until an operator says that the input has been given again. Nothing else can tell."""


def lost_rows(state: State) -> LostRows | None:
    return state[LOST_ROWS].get(b"")
