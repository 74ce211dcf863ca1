"""The tool `read`."""

from contextlib import suppress
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from agentd.actors.grants import Access
from agentd.errors import ToolError
from agentd.protection.survey import join
from agentd.tools.arguments import Arguments
from agentd.tools.builtin import builtin
from agentd.tools.call_context import CallContext
from agentd.tools.documents.notebook import cells_of
from agentd.tools.documents.pdf import is_pdf, read_pdf
from agentd.tools.documents.plain_text import is_binary, is_utf8, numbered_lines
from agentd.tools.file_access import content_digest, read_granted
from agentd.tools.parser_process import in_a_process
from agentd.tools.project.instructions import instructions_beside
from agentd.tools.tool import Effect, ToolResult
from agentd.tools.workspace import Workspace

_MOST_COMPARED = 5000  # names, in the search for one that was mistyped
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_AS_CELLS = (
    "[A notebook, shown as cells. The file is JSON: grep gives its lines as edit needs them.]"
)
_NOT_UTF8 = "[The file is not UTF-8. What cannot be read is shown as \ufffd.]"


class Read(Arguments, frozen=True):
    """Read a text file, image, PDF or notebook. Line numbers are not part of the file."""

    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=1, description="Lines")] = 2000
    pages: Annotated[str | int, Meta(description="Of a PDF, as in 1-5")] = ""


@builtin(Read, Effect.READS)
def read(call: Read, context: CallContext) -> ToolResult:
    workspace = context.workspace_for(call.path)
    real = workspace.check(call.path, Access.READ)
    try:
        data = read_granted(workspace, real)
    except FileNotFoundError:
        raise ToolError(f"{call.path} does not exist.{_nearest(workspace, real)}") from None
    try:
        result = _shown(call, data, PurePath(real).suffix.lower())
    except ToolError as error:
        raise ToolError(f"{call.path}: {error}") from None
    known = context.call.known_instructions
    instructions = {} if known is None else instructions_beside(workspace, real, known)
    return replace(result, seen={real: content_digest(data)}, instructions=instructions)


def _nearest(workspace: Workspace, missing: str) -> str:
    """A sentence that names a readable file like it in the same folder, if there is one."""
    parent, _, name = missing.rpartition("/")
    with suppress(OSError), workspace.open_folder(parent) as folder:
        names = list(workspace.entries(parent, folder))[:_MOST_COMPARED]
        for path in (join(parent or ".", near) for near in get_close_matches(name, names)):
            if workspace.access(path):
                return f" Did you mean {path}?"
    return ""


def _shown(call: Read, data: bytes, suffix: str) -> ToolResult:
    if is_pdf(data):
        pages = read_pdf(data, str(call.pages))
        return ToolResult(pages.text, attachments=pages.images)
    if suffix in _IMAGE_SUFFIXES or data.startswith(_IMAGE_SIGNATURES):
        from agentd.tools.images import image_block

        return ToolResult(f"[The image {call.path}]", attachments=(image_block(data),))
    if is_binary(data):
        raise ToolError(f"It is not UTF-8 text. It has {len(data):,} bytes.")
    if suffix == ".ipynb" and (cells := in_a_process(cells_of, data)):
        return ToolResult(f"{_AS_CELLS}\n{numbered_lines(cells.encode(), call.offset, call.limit)}")
    lines = numbered_lines(data, call.offset, call.limit)
    return ToolResult(lines if is_utf8(data) else f"{_NOT_UTF8}\n{lines}")
