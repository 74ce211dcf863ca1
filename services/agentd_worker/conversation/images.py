"""The images in a conversation: what they count for, and how many one request can have."""

import base64
import io
import math
from collections.abc import Iterable
from typing import NamedTuple

from agentd.actors.records import Block

_MOST_IMAGES = 100
_MOST_BYTES = 20_000_000  # of their data; the API takes 32 MB in all
_MOST_TOKENS = 4784  # that one image costs
_PIXELS_A_TOKEN = 28  # along each side

TOO_MANY = {"type": "text", "text": "[An image is left out: too many at once. Ask for it again.]"}
_REMOVED = {"type": "text", "text": "[An image was here. It is no longer shown.]"}


class Images(NamedTuple):
    """The totals of some images."""

    number: int = 0
    size: int = 0  # of their data, in bytes
    tokens: int = 0

    @classmethod
    def of(cls, block: Block) -> "Images":
        data = block["source"]["data"]
        return cls(1, len(data), _tokens(data))

    def plus(self, other: "Images") -> "Images":
        return Images(*(own + more for own, more in zip(self, other, strict=True)))

    def minus(self, other: "Images") -> "Images":
        return Images(*(own - less for own, less in zip(self, other, strict=True)))

    def share_of_limit(self, window: int) -> float:
        """Above 1, they are too many for one request. They may fill half of the window."""
        return max(self.number / _MOST_IMAGES, self.size / _MOST_BYTES, 2 * self.tokens / window)


def _tokens(data: str) -> int:
    from PIL import Image  # slow to import

    try:
        width, height = Image.open(io.BytesIO(base64.b64decode(data))).size  # reads only the header
    except (OSError, ValueError):
        return _MOST_TOKENS
    tokens = math.ceil(width / _PIXELS_A_TOKEN) * math.ceil(height / _PIXELS_A_TOKEN)
    return min(tokens, _MOST_TOKENS)


def images_in(blocks: Iterable[Block]) -> list[Block]:
    """Also those inside tool results."""
    found = []
    for block in blocks:
        if block["type"] == "image":
            found.append(block)
        elif isinstance(block.get("content"), list):
            found += images_in(block["content"])
    return found


def without_images(blocks: Iterable[Block]) -> list[Block]:
    def without(block: Block) -> Block:
        if isinstance(block.get("content"), list):
            return block | {"content": without_images(block["content"])}
        return _REMOVED if block["type"] == "image" else block

    return [without(block) for block in blocks]
