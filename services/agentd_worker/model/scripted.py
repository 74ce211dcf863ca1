"""A stand-in for the model that replies from a script. It is free, and needs no key."""

import asyncio
import re
from typing import Any

from agentd.actors.money import Usage
from agentd.store import queries
from agentd_worker.agent import Agent
from agentd_worker.model.protocol import ModelError, OnBegin, Reply
from agentd_worker.model.request import ModelRequest

_ID = re.compile(r"\$(self|parent|customer|child\d+)\b")


class ScriptedApi:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def reply(self, request: ModelRequest, on_begin: OnBegin) -> Reply:
        lease, actor = self._agent.lease, self._agent.lease.actor
        task, children = await queries.task_and_children(lease.redis, actor.id)
        parts = self._agent.setup.script or ()
        part = next((p for p in parts if p.when == actor.name), None)
        if not (part := part or next((p for p in parts if p.when in task), None)):
            raise ModelError("fatal", f"no part of the script matches {actor.name} or its task")
        ids = {"self": actor.id, "parent": actor.parent, "customer": actor.customer}
        ids |= {f"child{number}": child for number, child in enumerate(children, 1)}
        position = self._agent.conversation.inherited_replies + lease.calls
        line = part.replies[min(position, len(part.replies) - 1)]
        on_begin(Usage())
        await asyncio.sleep(line.delay)
        content: list[dict[str, Any]] = (
            [{"type": "text", "text": line.text}] if line.text.strip() else []
        )
        content += [
            {
                "type": "tool_use",
                "id": f"call_{position}_{n}",
                "name": name,
                "input": _fill(given, ids),
            }
            for n, (name, given) in enumerate(line.calls)
        ]
        return Reply(content, "tool_use" if line.calls else "end_turn", Usage())

    async def count_tokens(self, request: ModelRequest) -> int | None:
        return 0

    async def most_output(self, model: str) -> int | None:
        return None


def _fill(value: Any, ids: dict[str, str | None]) -> Any:
    if isinstance(value, dict):
        return {key: _fill(item, ids) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, ids) for item in value]
    return (
        _ID.sub(lambda found: ids.get(found[1]) or found[0], value)
        if isinstance(value, str)
        else value
    )
