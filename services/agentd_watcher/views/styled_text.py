"""What pictures are made of: text with a style. None of it is ever read as markup."""

from rich.cells import cell_len, set_cell_size

Span = tuple[str, str]
Line = list[Span]
LOOKS: dict[str, Span] = {
    "queued": ("○", "dim"),
    "running": ("●", "cyan"),
    "sleeping": ("◌", "blue"),
    "blocked": ("◆", "yellow"),
    "paused": ("◆", "yellow"),
    "interrupted": ("◆", "yellow"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "cancelled": ("⊘", "magenta"),
}


def clip(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def clip_start(text: str, width: int) -> str:
    """Keeps the end."""
    return clip(text[::-1], width)[::-1]


def cell(text: str, width: int) -> str:
    return set_cell_size(clip(text, width), max(width, 0))


def as_plain(lines: list[Line]) -> str:
    return "\n".join("".join(text for text, _ in line).rstrip() for line in lines)
