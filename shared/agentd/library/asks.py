"""Which child answers each ask of a program. It is a fold over the history of the run's root."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from agentd.actors.message import Message
from agentd.actors.records import Launched, Opened, Record
from agentd.errors import Failed

KEPT = "kept"  # in the root's context: the digest and result of each child of the runs before it


@dataclass(eq=False)
class Child:
    id: str
    digest: str  # of its agent and its input
    has_completed: bool = False
    result: Any = None
    asker: "asyncio.Future[Child] | None" = None


class Asks:
    """Each child answers one ask, so asking the same twice gives two answers."""

    def __init__(self) -> None:
        self._children: dict[str, Child] = {}  # in the order of launch, less those that failed
        self._unasked: defaultdict[str, list[Child]] = defaultdict(list)

    def apply(self, record: Record) -> None:
        if isinstance(record, Launched):
            for child_id, digest in record.jobs.items():
                self._add(Child(child_id, digest))
        elif isinstance(record, Opened):
            for message in record.messages:
                self._receive(message)

    def _add(self, child: Child) -> None:
        self._children[child.id] = child
        self._unasked[child.digest].append(child)

    def _receive(self, message: Message) -> None:
        for child_id, (digest, result) in message.context.get(KEPT, {}).items():
            self._add(Child(child_id, digest, has_completed=True, result=result))
        if message.kind != "result" or not (child := self._children.get(message.sender)):
            return
        self._free_if_abandoned(child)
        if message.status == "completed":
            child.has_completed, child.result = True, message.payload
            if child.asker:
                child.asker.set_result(child)
            return
        del self._children[child.id]
        if child.asker:
            child.asker.set_exception(Failed(child.id, message.reason or str(message.status)))
        else:
            self._unasked[child.digest].remove(child)

    def match(self, digest: str, asker: asyncio.Future[Child]) -> bool:
        """Gives the asker a free child, a completed one first. False if it needs a new one."""
        if asker.done():  # it was cancelled, and needs none
            return True
        if not (unasked := self._unasked.get(digest)):
            return False
        child = next((child for child in unasked if child.has_completed), unasked[0])
        unasked.remove(child)
        child.asker = asker
        if child.has_completed:
            asker.set_result(child)
        else:
            asker.add_done_callback(lambda _: self._free_if_abandoned(child))
        return True

    def _free_if_abandoned(self, child: Child) -> None:
        """An ask that was cancelled, or that met a pause, leaves its child to the next like it."""
        has_no_result = child.id in self._children and not child.has_completed
        if has_no_result and child.asker and child.asker.done():
            child.asker = None
            self._unasked[child.digest].append(child)

    def unwanted(self) -> list[str]:
        """The children that are under way, and that no ask waits for."""
        return [c.id for c in self._children.values() if not c.has_completed and not c.asker]

    def kept(self) -> dict[str, tuple[str, Any]]:
        return {c.id: (c.digest, c.result) for c in self._children.values() if c.has_completed}
