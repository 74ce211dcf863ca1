"""A request to a model. Only this file knows its envelope and its cache breakpoints."""

from typing import Self

import msgspec
from msgspec import Raw, Struct

from agentd.actors.blueprint import Settings
from agentd.actors.records import Block

_ENVELOPE_BYTES = 128  # more than the keys, brackets and small values around the parts


class ModelRequest(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Its parts are JSON already, so a long conversation is never encoded twice."""

    model: str
    output_config: dict[str, str] | None = None
    tools: tuple[Raw, ...] = ()
    system: tuple[Raw, ...] = ()
    messages: list[Raw]
    max_tokens: int | None = None
    stream: bool = False

    @classmethod
    def of(
        cls,
        settings: Settings,
        messages: list[Raw],
        *,
        tools: tuple[Raw, ...] = (),
        system: tuple[Raw, ...] = (),
    ) -> Self:
        return cls(
            model=settings.model.id,
            output_config={"effort": settings.effort} if settings.effort else None,
            tools=tools,
            system=system,
            messages=messages,
        )

    def size(self) -> int:
        """At least the bytes of its JSON."""
        parts = (self.tools, self.system, self.messages)
        return _ENVELOPE_BYTES + sum(sum(map(len, part)) + len(part) for part in parts)

    def with_max_tokens(self, max_tokens: int) -> Self:
        return msgspec.structs.replace(self, max_tokens=max_tokens)

    def encode(self, *, stream: bool = False) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(self, stream=stream))


def text_block(text: str, *, cached: bool = False) -> Raw:
    """With `cached`, all of the request up to here is written to the prompt cache."""
    block = {"type": "text", "text": text}
    return Raw(msgspec.json.encode(_with_breakpoint(block) if cached else block))


def message(role: str, blocks: list[Block], *, cached: bool = False) -> Raw:
    content = [*blocks[:-1], _with_breakpoint(blocks[-1])] if cached else blocks
    return Raw(msgspec.json.encode({"role": role, "content": content}))


def blocks_of(encoded: Raw) -> list[Block]:
    blocks: list[Block] = msgspec.json.decode(encoded)["content"]
    return blocks


def _with_breakpoint(block: Block) -> Block:
    return block | {"cache_control": {"type": "ephemeral"}}
