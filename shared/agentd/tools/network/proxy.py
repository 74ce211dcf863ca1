"""The HTTP proxy that is a command's only way out. It serves one request on each connection."""

import asyncio
import base64
from asyncio import StreamReader, StreamWriter
from collections.abc import Iterable
from contextlib import closing, suppress
from http import HTTPStatus
from typing import NamedTuple

import h11
from yarl import URL

from agentd.tools.network.routes import Gate, Refusal, Route, endpoint_of, web_address

_CONNECT_SECONDS = 15  # for each address
_CHUNK = 1 << 16
_FOR_ONE_HOP = (
    b"connection",
    b"keep-alive",
    b"proxy-authorization",
    b"proxy-connection",
    b"upgrade",
)

Header = tuple[bytes, bytes]


class _Peer(NamedTuple):
    """One connection, on which HTTP is spoken until it becomes a tunnel."""

    reader: StreamReader
    writer: StreamWriter
    http: h11.Connection

    async def receive(self) -> h11.Event:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_CHUNK))
        if not isinstance(event, h11.Event) or isinstance(event, h11.ConnectionClosed):
            raise ConnectionResetError("the connection was closed")
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()

    def close(self) -> None:
        self.writer.close()


async def serve_connection(gate: Gate, reader: StreamReader, writer: StreamWriter) -> None:
    client = _Peer(reader, writer, h11.Connection(h11.SERVER))
    with closing(client), suppress(OSError, h11.ProtocolError):
        try:
            await _serve(gate, client)
        except* Refusal as refusals:
            await _answer(client, HTTPStatus.FORBIDDEN, str(refusals.exceptions[0]))
        except* Exception as failures:  # one connection must not take the others with it
            await _answer(client, HTTPStatus.BAD_GATEWAY, f"No answer: {failures.exceptions[0]!r}")


async def _serve(gate: Gate, client: _Peer) -> None:
    request = await client.receive()
    assert isinstance(request, h11.Request)
    is_tunnel, target = request.method == b"CONNECT", request.target.decode()
    url = web_address(f"https://{target}" if is_tunnel else target)
    route = await gate.route(url)
    with closing(await _connect(route, url, is_tunnel=is_tunnel)) as server:
        if is_tunnel:
            await _tunnel(client, server, url, route)
        else:
            await _forward(client, server, request, url, route)


async def _connect(route: Route, url: URL, *, is_tunnel: bool) -> _Peer:
    """Tries each address in turn. TLS is the client's own business in a tunnel."""
    to = route.proxy or url
    has_tls = to.scheme == "https" and bool(route.proxy or not is_tunnel)
    tls = {"ssl": True, "server_hostname": to.raw_host} if has_tls else {}
    for address in [to.raw_host] if route.proxy else route.addresses:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                streams = await asyncio.open_connection(address, to.port, **tls)  # type: ignore[arg-type]
            return _Peer(*streams, h11.Connection(h11.CLIENT))
        except OSError as error:
            failure = error
    raise failure


async def _tunnel(client: _Peer, server: _Peer, url: URL, route: Route) -> None:
    if route.proxy:
        target = str(endpoint_of(url)).encode()
        headers = [(b"Host", target), *_credentials(route.proxy)]
        await server.send(h11.Request(method="CONNECT", target=target, headers=headers))
        await server.send(h11.EndOfMessage())
        answer = await server.receive()
        if not isinstance(answer, h11.Response) or answer.status_code != HTTPStatus.OK:
            raise ConnectionRefusedError("this machine's own proxy refused the connection")
    await client.send(h11.Response(status_code=HTTPStatus.OK, headers=[], reason=b"OK"))
    async with asyncio.TaskGroup() as copies:
        copies.create_task(_copy(client, server))
        copies.create_task(_copy(server, client))


async def _copy(source: _Peer, sink: _Peer) -> None:
    sink.writer.write(source.http.trailing_data[0])
    while (data := await source.reader.read(_CHUNK)) and not sink.writer.is_closing():
        sink.writer.write(data)
        await sink.writer.drain()
    if sink.writer.can_write_eof() and not sink.writer.is_closing():
        sink.writer.write_eof()
    else:
        sink.close()


async def _forward(
    client: _Peer, server: _Peer, request: h11.Request, url: URL, route: Route
) -> None:
    """The request names the host that was checked, whatever its own Host header said."""
    host = str(url.host_port_subcomponent).encode()
    path = URL(request.target.decode(), encoded=True).raw_path_qs.encode()  # exactly as it came
    target = b"%s://%s%s" % (url.scheme.encode(), host, path) if route.proxy else path
    kept = (header for header in request.headers.raw_items() if header[0].lower() != b"host")
    headers = [(b"Host", host), *_passed_on(kept), *_credentials(route.proxy)]
    await server.send(h11.Request(method=request.method, target=target, headers=headers))
    async with asyncio.TaskGroup() as tasks:
        upload = tasks.create_task(_relay(client, server))
        await _relay(server, client)
        upload.cancel()


async def _relay(source: _Peer, sink: _Peer) -> None:
    """Passes on the rest of one message."""
    event = None
    while not isinstance(event, h11.EndOfMessage):
        event = await source.receive()
        if isinstance(event, h11.InformationalResponse):
            event = h11.InformationalResponse(status_code=event.status_code, headers=event.headers)
        elif isinstance(event, h11.Response):
            headers = _passed_on(event.headers.raw_items())
            event = h11.Response(
                status_code=event.status_code, headers=headers, reason=event.reason
            )
        await sink.send(event)


def _passed_on(headers: Iterable[Header]) -> list[Header]:
    kept = [(name, value) for name, value in headers if name.lower() not in _FOR_ONE_HOP]
    return [*kept, (b"Connection", b"close")]


def _credentials(proxy: URL | None) -> list[Header]:
    if not proxy or not proxy.user:
        return []
    token = base64.b64encode(f"{proxy.user}:{proxy.password or ''}".encode())
    return [(b"Proxy-Authorization", b"Basic " + token)]


async def _answer(client: _Peer, status: HTTPStatus, text: str) -> None:
    if client.http.our_state is not h11.SEND_RESPONSE or client.writer.is_closing():
        return
    body = f"{text}\n".encode()
    headers = _passed_on([(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body))])
    await client.send(h11.Response(status_code=status, headers=headers, reason=status.phrase))
    await client.send(h11.Data(body))
