"""The page's addresses. A tab gets one stream of frames, each with all that it has in view."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from agentd.backend import Backend
from agentd.errors import AgentdError
from agentd_cli.page import details
from agentd_cli.page.actions import Action, Actions
from agentd_cli.page.board import Board
from agentd_cli.page.frames import run_frame, runs_frame
from agentd_cli.page.guard import HEADERS, guard
from agentd_cli.page.rows import Json
from agentd_cli.page.view import View

_STATIC = Path(__file__).with_name("static")
_PAUSE = 0.25  # seconds between two frames, at least


class Page:
    def __init__(self, backend: Backend, actions: Actions) -> None:
        self._board, self._actions = Board(backend), actions
        self._is_closing = False

    @asynccontextmanager
    async def listening(self, host: str, port: int, token: str) -> AsyncIterator[int]:
        """Gives the port, which the system chooses if it is 0."""
        app = web.Application(middlewares=[guard(token, host), _errors_as_json])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/", _index)
        app.router.add_get("/static/{name:[a-z]+[.](js|css|svg)}", _static, name="static")
        app.router.add_get("/frames", self._frames)
        app.router.add_get("/conversation", _conversation)
        app.router.add_get("/changes", _changes)
        app.router.add_post("/actions", self._act)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            yield runner.addresses[0][1]
        finally:
            self._is_closing = True
            await runner.cleanup()

    async def _frames(self, request: web.Request) -> web.StreamResponse:
        """Server-sent events. A frame is whole, so a tab that reconnects has missed nothing."""
        view, last = _view_of(request), b""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        with suppress(ConnectionError):
            async with self._board.viewing(view.run):
                while not self._is_closing:
                    began = time.process_time()
                    frame = await self._frame(view)
                    encoded = msgspec.json.encode(frame)
                    # An empty frame says that nothing has changed, and that the server is alive.
                    data, last = b"null" if encoded == last else encoded, encoded
                    await response.write(b"id: %d\ndata: %s\n\n" % (frame.get("seq", 0), data))
                    effort = time.process_time() - began  # a huge run is drawn less often
                    await asyncio.sleep(min(max(_PAUSE, 3 * effort), 2))
        return response

    async def _frame(self, view: View) -> Json:
        try:
            return await (run_frame if view.run else runs_frame)(self._board, view)
        except AgentdError as error:
            return {"error": str(error)}

    async def _act(self, request: web.Request) -> web.Response:
        await self._actions.perform(msgspec.json.decode(await request.read(), type=Action))
        return web.json_response({})


def _view_of(request: web.Request) -> View:
    return msgspec.convert(dict(request.query), View, strict=False)


async def _index(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


async def _static(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / request.match_info["name"])


async def _conversation(request: web.Request) -> web.Response:
    view = _view_of(request)
    return web.json_response(await details.conversation(view.run, view.actor))


async def _changes(request: web.Request) -> web.Response:
    return web.json_response(await details.changes(_view_of(request).run))


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (AgentdError, msgspec.DecodeError, UnicodeError) as error:
        return web.json_response({"error": str(error)}, status=400)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
