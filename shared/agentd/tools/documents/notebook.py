"""A Jupyter notebook as its cells, without the outputs that are encoded."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from agentd.text import shorten

_OUTPUT_CHARACTERS = 2000
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_EMBEDDED = re.compile(r"(?<=;base64,)[\w+/=]{100,}")

Text = str | list[str]


class _Output(Struct):
    text: Text = ""
    data: dict[str, Any] = {}
    traceback: list[str] = []
    ename: str = ""
    evalue: str = ""


class _Cell(Struct):
    cell_type: str
    source: Text = ""
    outputs: list[_Output] = []


class _Notebook(Struct):
    cells: list[_Cell]


def cells_of(data: bytes) -> str | None:
    """None if it is no valid notebook, as after a merge conflict."""
    try:
        notebook = msgspec.json.decode(data.decode("utf-8-sig"), type=_Notebook)
    except (UnicodeDecodeError, msgspec.DecodeError):
        return None
    return "\n".join(_lines(notebook)) or "[No cells.]"


def _lines(notebook: _Notebook) -> Iterator[str]:
    for number, cell in enumerate(notebook.cells, 1):
        yield f"[Cell {number}: {cell.cell_type}]"
        yield _joined(cell.source)
        if outputs := "\n".join(map(_output, cell.outputs)):
            yield "[Output]"
            yield shorten(_COLOURS.sub("", outputs), _OUTPUT_CHARACTERS)


def _output(output: _Output) -> str:
    if output.ename:
        return "\n".join(output.traceback) or f"{output.ename}: {output.evalue}"
    text = output.text or output.data.get("text/markdown") or output.data.get("text/plain") or ""
    left_out = (kind for kind in output.data if kind not in ("text/markdown", "text/plain"))
    return " ".join([_joined(text), *(f"[{kind} left out]" for kind in left_out)]).strip()


def _joined(text: Text) -> str:
    return _EMBEDDED.sub("…", "".join(text)).rstrip("\n")
