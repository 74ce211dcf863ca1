"""Downloading one page. Every redirect passes the gate anew."""

import asyncio
import socket
from typing import NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from agentd.errors import ToolError
from agentd.tools.network.routes import Gate, Route, web_address

MAX_DOWNLOAD = 50 * 1024 * 1024
DOWNLOAD_SECONDS = 60
_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"User-Agent": "agentd", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}
_TOO_LARGE = "The page is larger than the limit of 50 MB."


class Download(NamedTuple):
    url: URL  # after all redirects
    status: int
    content_type: str
    charset: str | None
    body: bytes


class _CheckedAddresses(AbstractResolver):
    """Answers with what the gate has found, since a second lookup could give something else."""

    def __init__(self, route: Route) -> None:
        self._addresses = route.addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        flags = socket.AI_NUMERICHOST
        return [
            ResolveResult(hostname=host, host=address, port=port, family=0, proto=0, flags=flags)
            for address in self._addresses
        ]

    async def close(self) -> None:
        """It holds nothing."""


async def download(gate: Gate, url: URL) -> Download:
    try:
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            for _ in range(_MOST_REDIRECTS + 1):
                if isinstance(answer := await _get(await gate.route(url), url), Download):
                    return answer
                url = answer
    except TimeoutError:
        raise ToolError(f"{url} did not come within the limit of {DOWNLOAD_SECONDS} s.") from None
    except aiohttp.ClientHttpProxyError as error:  # its text may hold the proxy's password
        raise ToolError(f"This machine's own proxy refused {url}: HTTP {error.status}.") from None
    except (aiohttp.ClientError, OSError) as error:
        raise ToolError(f"{url} could not be fetched: {error}") from None
    raise ToolError(f"There were more than {_MOST_REDIRECTS} redirects, the last to {url}.")


async def _get(route: Route, url: URL) -> Download | URL:
    """Gives the page, or where it redirects to."""
    connector = aiohttp.TCPConnector(resolver=None if route.proxy else _CheckedAddresses(route))
    async with (
        aiohttp.ClientSession(connector=connector, headers=_HEADERS) as session,
        session.get(url, proxy=route.proxy, allow_redirects=False) as response,
    ):
        if response.status in _REDIRECTS and "Location" in response.headers:
            return web_address(response.headers["Location"], base=url)
        if (response.content_length or 0) > MAX_DOWNLOAD:
            raise ToolError(_TOO_LARGE)
        body = bytearray()
        async for chunk in response.content.iter_chunked(1 << 16):
            body += chunk
            if len(body) > MAX_DOWNLOAD:
                raise ToolError(_TOO_LARGE)
        return Download(url, response.status, response.content_type, response.charset, bytes(body))
