"""What one browser tab is looking at."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Id = Annotated[str, Meta(pattern=r"^[a-z0-9-]*\Z")]


class View(Struct, frozen=True):
    run: Id = ""  # with none, the list of runs
    actor: Id = ""  # whose conversation is open
    tab: Literal["tree", "items", "changes", "result"] = "tree"
    step: str = ""  # whose items are listed
    show: Literal["all", "running", "needs_you", "failed"] = "all"
    search: str = ""
    sort: str = ""  # a column's name, with "-" before it for descending order
    folded: str = ""  # the ids of the rows that are folded, with spaces between them
    first: Annotated[int, Meta(ge=0)] = 0  # the rows in view
    count: Annotated[int, Meta(ge=1, le=500)] = 100

    @property
    def window(self) -> slice:
        return slice(self.first, self.first + self.count)

    @property
    def sort_column(self) -> str:
        return self.sort.removeprefix("-")

    @property
    def is_descending(self) -> bool:
        return self.sort.startswith("-")
