"""Putting a reply together from the events of its stream, as any server sends them."""

import json
import re
import secrets
from typing import Any, Self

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
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)  # what a malformed event raises
_RANDOM_ID = re.compile(r"[A-Za-z0-9]{16}")


class ReplyBuilder:
    """A reply, put together from the events of its stream."""

    def __init__(self) -> None:
        self._blocks: dict[int, tuple[dict[str, Any], dict[str, list[str]]]] = {}
        self._usage: dict[str, Any] = {}
        self._stop_reason: str | None = None
        self._stop_details: dict[str, Any] | None = None
        self.has_begun = self.is_complete = False

    @classmethod
    def of_message(cls, message: dict[str, Any]) -> Self:
        """For a reply that came whole."""
        builder = cls()
        for index, block in enumerate(message["content"]):
            builder.add({"type": "content_block_start", "index": index, "content_block": block})
        builder.add({"type": "message_delta", "delta": message, "usage": message.get("usage")})
        return builder

    def add(self, event: Any) -> str:
        self.has_begun = True
        match kind := event["type"]:
            case "content_block_delta":
                if field := _DELTAS.get(event["delta"]["type"]):
                    self._blocks[event["index"]][1].setdefault(field, []).append(
                        event["delta"][field]
                    )
            case "content_block_start":
                self._blocks[event["index"]] = (event["content_block"], {})
            case "message_start":
                # Its count of the output is no count of the whole reply.
                self._count((event["message"].get("usage") or {}) | {"output_tokens": None})
            case "message_delta":
                self._count(event.get("usage") or {})
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._stop_details = event["delta"].get("stop_details") or self._stop_details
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

    @property
    def usage(self) -> Usage:
        return Usage(*(int(self._usage.get(name, 0)) for name in Usage.__struct_fields__))

    def reply(self, request_id: str | None = None) -> Reply:
        blocks = (_finish(block, pieces) for block, pieces in self._blocks.values())
        content = [b for b in blocks if b["type"] != "text" or b.get("text", "").strip()]
        calls = [block for block in content if block["type"] == "tool_use"]
        _make_ids_unique(calls)
        usage, stop_reason = self.usage, self._stop_reason or "incomplete"
        has_counts = usage.prompt_tokens > 0 and (usage.output_tokens > 0 or not content)
        return Reply(
            content,
            "tool_use" if calls and stop_reason == "end_turn" else stop_reason,
            usage if has_counts else Usage(),
            us_only=self._usage.get("inference_geo") == "us",
            has_counts=has_counts,
            request_id=request_id,
            stop_details=self._stop_details,
        )


def _make_ids_unique(calls: list[dict[str, Any]]) -> None:
    """Some servers number a reply's calls from `call_0`, but results and approvals go by the id."""
    taken = set()
    for call in calls:
        if not _RANDOM_ID.search(str(call.get("id"))) or call["id"] in taken:
            call["id"] = f"call_{secrets.token_hex(8)}"
        taken.add(call["id"])


def _finish(block: dict[str, Any], pieces: dict[str, list[str]]) -> dict[str, Any]:
    arguments = "".join(pieces.pop("partial_json", []))
    for field, parts in pieces.items():
        block[field] = (block.get(field) or "") + "".join(parts)
    block = {
        k: well_formed(v) if isinstance(v, str) else v for k, v in block.items() if v is not None
    }
    if block["type"] == "tool_use":
        try:
            value = parse_json(arguments or json.dumps(block.get("input", {})))
        except (ValueError, RecursionError):
            value = None
        # What is not an object cannot be sent back. Under this name it becomes a tool error.
        block["input"] = (
            value if isinstance(value, dict) else {"INVALID_JSON": well_formed(arguments)[:1000]}
        )
    return block
