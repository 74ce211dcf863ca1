"""A PDF as the text of its pages, and as an image where a page has none."""

import re
from typing import Any, NamedTuple

from agentd.errors import ToolError
from agentd.tools.documents.plain_text import PAGE_CHARACTERS
from agentd.tools.parser_process import in_a_process

MAX_PDF_BYTES = 100 * 1024 * 1024
_MOST_IMAGES = 5  # in one result
_RENDERED_SIDE = 1600  # pixels, at which ordinary print is easy to read


class Pages(NamedTuple):
    text: str
    images: tuple[dict[str, Any], ...]


def is_pdf(data: bytes) -> bool:
    return data[:1024].lstrip().startswith(b"%PDF-")


def read_pdf(data: bytes, pages: str) -> Pages:
    """As many of the pages as fit one result. `pages` is like "1-5,8", or empty for all."""
    if len(data) > MAX_PDF_BYTES:
        raise ToolError("The PDF is larger than the limit of 100 MB.")
    return in_a_process(_parse, data, pages)


def _parse(data: bytes, pages: str) -> Pages:
    import pypdfium2

    try:
        return _read(pypdfium2.PdfDocument(data), pages)
    except pypdfium2.PdfiumError as error:
        raise ToolError(f"The PDF is damaged, or needs a password: {error}") from None


def _read(document: Any, pages: str) -> Pages:
    parts: list[str] = []
    images: list[dict[str, Any]] = []
    room, total = PAGE_CHARACTERS, len(document)
    wanted = _page_numbers(pages, total)
    for number in wanted:
        page = document[number - 1]
        text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
        text = text.replace("\x02", "-\n")  # PDFium's mark for a hyphen at the end of a line
        room -= len(text) + 30
        if parts and (room < 0 or (not text and len(images) == _MOST_IMAGES)):
            parts.append(f'[Read on with pages "{_as_ranges(wanted[len(parts) :])}".]')
            break
        if not text:
            images.append(_rendered(page))
        parts.append(
            f"[Page {number} of {total}]\n{text or f'[No text: see image {len(images)}.]'}"
        )
    return Pages("\n\n".join(parts), tuple(images))


def _rendered(page: Any) -> dict[str, Any]:
    from agentd.tools.images import as_block

    bitmap = page.render(scale=_RENDERED_SIDE / max(page.get_size()))
    return as_block(bitmap.to_pil(), is_photo=True)


def _page_numbers(pages: str, total: int) -> list[int]:
    numbers: set[int] = set()
    for part in (pages.replace(" ", "") or "1-").split(","):
        if not (found := re.fullmatch(r"(\d{1,9})(-(\d{0,9}))?", part)):
            raise ToolError('Give pages as in "3", "1-5" or "2,7-9".')
        first = int(found[1])
        last = int(found[3] or total) if found[2] else first
        if not 1 <= first <= min(last, total):
            raise ToolError(f'There is no page "{part}": the PDF has pages 1 to {total}.')
        numbers.update(range(first, min(last, total) + 1))
    return sorted(numbers)


def _as_ranges(numbers: list[int]) -> str:
    present = set(numbers)
    firsts = (number for number in numbers if number - 1 not in present)
    lasts = (number for number in numbers if number + 1 not in present)
    ranges = zip(firsts, lasts, strict=True)
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
