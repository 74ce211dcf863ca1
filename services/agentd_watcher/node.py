"""One actor of a run, as its events have shown it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agentd.actors import events
from agentd.actors.capabilities import Capabilities

NEEDS_A_PERSON = ("answer", "approval", "cost_limit", "api", "mcp")


class Phase(NamedTuple):
    """A stretch of an actor's life. It lasts until the next one begins."""

    since: str
    state: str
    activity: str


class RecentCall(NamedTuple):
    called: events.ToolCalled
    returned: events.ToolReturned


@dataclass(slots=True, eq=False)
class Node:
    id: str
    name: str
    kind: str
    parent: "Node | None"
    customer: str
    capabilities: Capabilities
    behavior: str
    item: str
    is_item: bool  # of a `for_each`
    item_count: int  # how many items that has, or 0 if its events do not say
    began: str
    limit: float | None
    children: list["Node"] = field(default_factory=list)
    state: str = "queued"  # then running, sleeping, blocked, or a status
    activity: str = ""  # what it does or waits for, or why it ended
    detail: str = ""
    phases: list[Phase] = field(default_factory=list)
    open_calls: dict[str, events.ToolCalled] = field(default_factory=dict)
    recent_calls: tuple[RecentCall, ...] = ()
    seq: int = 0  # of its last event
    ended: str | None = None
    result_summary: str = ""
    # Its last message to a person, or the call that it asks about.
    question: events.MessageSent | events.ActorWaits | None = None
    expected: int = 0
    calls: int = 0
    own_cost: float = 0.0
    # These count the whole subtree, itself included.
    cost: float = 0.0
    unconfirmed: float = 0.0
    size: int = 0
    live: int = 0
    troubled: int = 0

    def lineage(self) -> Iterator["Node"]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def subtree(self) -> Iterator["Node"]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.children)

    @property
    def left(self) -> float:
        accounts = ((n.limit, n.cost + n.unconfirmed) for n in self.lineage())
        return max(min(limit - used for limit, used in accounts if limit is not None), 0)

    @property
    def children_left(self) -> int | None:
        granted = self.capabilities
        if self.kind != "agent":
            return None
        may_create = granted.depth_limit and "create" in granted.tools
        return granted.create_limit - len(self.children) if may_create else 0

    @property
    def in_trouble(self) -> bool:
        return self.state == "failed" or (
            self.state == "blocked" and self.activity in NEEDS_A_PERSON
        )
