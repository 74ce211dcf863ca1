"""Putting a reply together from the events of its stream."""

import json
from typing import Any

from agentd.actors.live_text import TAIL
from agentd.actors.money import Usage
from agentd.text import parse_json, well_formed
from agentd_worker.model.protocol import Reply

_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class ReplyBuilder:
    """A reply, put together from the events of its stream."""

    def __init__(self) -> None:
        self._blocks: dict[int, tuple[dict[str, Any], dict[str, list[str]]]] = {}
        self._usage: dict[str, Any] = {}
        self._stop_reason: str | None = None
        self.is_complete = False

    def add(self, event: Any) -> str:
        match kind := event["type"]:
            case "content_block_delta":
                if field := _DELTAS.get(event["delta"]["type"]):
                    self._blocks[event["index"]][1].setdefault(field, []).append(
                        event["delta"][field]
                    )
            case "content_block_start":
                self._blocks[event["index"]] = (event["content_block"], {})
            case "message_start":
                self._count(event["message"]["usage"])
            case "message_delta":
                self._count(event.get("usage") or {})
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
            case "message_stop":
                self.is_complete = True
        return str(kind)

    def _count(self, usage: dict[str, Any]) -> None:
        """The figures are cumulative, and any may be null."""
        self._usage |= {name: count for name, count in usage.items() if count is not None}

    def tail(self) -> str:
        """The end of what has come so far: text, thinking or a tool's arguments."""
        for _, pieces in reversed(self._blocks.values()):
            if parts := pieces.get("text") or pieces.get("thinking") or pieces.get("partial_json"):
                return "".join(map(str, parts[-TAIL:]))[-TAIL:]
        return ""

    def reply(self) -> Reply:
        blocks = (_finish(block, pieces) for block, pieces in self._blocks.values())
        content = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        usage = Usage(*(self._usage.get(name, 0) for name in Usage.__struct_fields__))
        return Reply(
            content, str(self._stop_reason), usage, self._usage.get("inference_geo") == "us"
        )


def _finish(block: dict[str, Any], pieces: dict[str, list[str]]) -> dict[str, Any]:
    arguments = "".join(pieces.pop("partial_json", []))
    for field, parts in pieces.items():
        block[field] = (block.get(field) or "") + "".join(parts)
    block = {
        k: well_formed(v) if isinstance(v, str) else v for k, v in block.items() if v is not None
    }
    if "input" in block:
        try:
            value = parse_json(arguments or json.dumps(block["input"]))
        except (ValueError, RecursionError):
            value = None
        # What is not an object cannot be sent back. Under this name it becomes a tool error.
        block["input"] = (
            value if isinstance(value, dict) else {"INVALID_JSON": well_formed(arguments)[:1000]}
        )
    return block
