"""An HTML page as Markdown."""

import re
import sys
from contextlib import suppress
from urllib.parse import urljoin

from agentd.errors import ToolError
from agentd.tools.parser_process import in_a_process

MAX_HTML_BYTES = 10 * 1024 * 1024
_NOT_CONTENT = "script, style, template, svg, iframe"


def as_markdown(html: bytes, charset: str | None, url: str) -> str:
    """`charset` is the one that the server named, which outranks the page's own."""
    if len(html) > MAX_HTML_BYTES:
        raise ToolError("The page has more than the limit of 10 MB of HTML.")
    return in_a_process(_convert, html, charset, url)


def decoded(data: bytes, charset: str | None) -> str:
    """In the encoding that was declared for it, or else in UTF-8."""
    with suppress(LookupError, ValueError):
        return data.decode(charset or "utf-8-sig", "replace")
    return data.decode("utf-8-sig", "replace")


def _convert(html: bytes, charset: str | None, url: str) -> str:
    from bs4 import BeautifulSoup
    from bs4.dammit import EncodingDetector
    from markdownify import MarkdownConverter

    sys.setrecursionlimit(20_000)  # tags that are never closed nest deeply
    charset = charset or EncodingDetector.find_declared_encoding(html, is_html=True)
    # Python's own parser does not know that </li>, </td> and </p> may be left out.
    page = BeautifulSoup(decoded(html, charset), "lxml")
    for element in page.select(_NOT_CONTENT):
        element.decompose()
    for base in page.select("base[href]", limit=1):
        url = _absolute(url, str(base["href"])) or url
    for selector, attribute in (("a[href]", "href"), ("img[src]", "src")):
        for element in page.select(selector):
            element[attribute] = _absolute(url, str(element[attribute]))
    if page.title:
        page.title.name = "p"
    converter = MarkdownConverter(
        heading_style="ATX", bullets="-", escape_asterisks=False, escape_underscores=False
    )
    return re.sub(r"\n{3,}", "\n\n", converter.convert_soup(page)).strip()


def _absolute(base: str, link: str) -> str:
    """Empty for a link that leads to no other page, and so is not worth its tokens."""
    with suppress(ValueError):
        return "" if link.startswith(("#", "data:", "javascript:")) else urljoin(base, link)
    return ""
