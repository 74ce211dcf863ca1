"""The tool `fetch`. What does the work is imported on first use, since it is slow to."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentd.errors import ToolError
from agentd.text import shorten
from agentd.tools.arguments import Arguments
from agentd.tools.builtin import builtin
from agentd.tools.call_context import CallContext
from agentd.tools.documents.pdf import is_pdf, read_pdf
from agentd.tools.documents.plain_text import is_binary
from agentd.tools.documents.web_page import as_markdown, decoded
from agentd.tools.threads import in_a_thread
from agentd.tools.tool import Effect, ToolResult

if TYPE_CHECKING:
    from agentd.tools.network.download import Download

KEPT_CHARACTERS = 1_000_000
_ERROR_CHARACTERS = 2000
_HTML = ("text/html", "application/xhtml+xml")


class Fetch(Arguments, frozen=True):
    """Get a web page as Markdown. For pages of a PDF, end the address like #page=5-9."""

    url: str


@builtin(Fetch, Effect.READS, needs_network=True)
async def fetch(call: Fetch, context: CallContext) -> ToolResult:
    from agentd.tools.network.download import download
    from agentd.tools.network.routes import Gate, web_address

    written = call.url.strip()
    url = web_address(written if "://" in written else f"https://{written}")
    page = await download(Gate(context.call.network, context.notices), url)
    pages = url.fragment.removeprefix("page=") if url.fragment.startswith("page=") else ""
    result = await in_a_thread(lambda: _shown(page, pages))
    if page.status >= 400:
        body = shorten(result.text, _ERROR_CHARACTERS)
        raise ToolError(f"{page.url} answered with HTTP {page.status}.\n{body}")
    moved = "" if page.url == url else f"[Redirected to {page.url}]\n"
    return replace(result, text=moved + shorten(result.text, KEPT_CHARACTERS))


def _shown(page: "Download", pages: str) -> ToolResult:
    if is_pdf(page.body):
        pdf = read_pdf(page.body, pages)
        return ToolResult(pdf.text, attachments=pdf.images)
    if page.content_type.startswith("image/") and "svg" not in page.content_type:
        from agentd.tools.images import image_block

        return ToolResult("[An image]", attachments=(image_block(page.body),))
    if page.content_type in _HTML:
        text = as_markdown(page.body, page.charset, str(page.url))
        return ToolResult(text or "[The page has no text. It may need JavaScript.]")
    if is_binary(page.body) and not page.charset:
        raise ToolError(f"It is not text, but {len(page.body):,} bytes of {page.content_type}.")
    return ToolResult(decoded(page.body, page.charset))
