"""Who may use the page: whoever has its token, at its own address, and no other site."""

import ipaddress
import secrets
import socket

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

# Nothing is loaded from elsewhere, and the browser refuses to turn any string into markup.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_TOKEN = "This page needs its token. Open the address that `agentd ui` has printed.\n"


def guard(token: str, host: str) -> Middleware:
    """The token is never put in a cookie, which every other port of this host would be sent."""
    names = {"localhost", host.lower(), socket.gethostname().lower()}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_own_host(request, names):
            raise web.HTTPForbidden(text="That is not this page's address. See --host.\n")
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2] != request.host:
            raise web.HTTPForbidden(text="Other sites may not use this page.\n")
        given = request.query.get("token", "").encode(errors="replace")
        is_public = request.match_info.route.name == "static"
        if not is_public and not secrets.compare_digest(given, token.encode()):
            raise web.HTTPUnauthorized(text=_NO_TOKEN)
        return await handler(request)

    return check


def _is_own_host(request: web.Request, names: set[str]) -> bool:
    """Another site can make its own name lead here. It cannot do that with a numeric address."""
    try:
        name = request.url.host or ""
        return name in names or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
