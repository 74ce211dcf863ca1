"""The command `ui`."""

import asyncio
import os
import secrets
from contextlib import AsyncExitStack
from functools import cache
from urllib.parse import quote

from agentd.backend import open_backend
from agentd.errors import AgentdError
from agentd_cli.output import emit, on_stop_signals, prepare_for_long_work, tell
from agentd_cli.page.actions import Actions
from agentd_cli.page.server import Page

_SHORTEST_TOKEN = 16  # characters
_EVERY_ADDRESS = ("0.0.0.0", "::", "")


async def ui(host: str, port: int) -> int:
    token = _token()
    signals: asyncio.Queue[None] = asyncio.Queue()
    on_stop_signals(lambda: signals.put_nowait(None))
    async with AsyncExitStack() as stack:
        tell_once = cache(tell)  # every frame would repeat what is wrong with a run's file
        backend = await stack.enter_async_context(open_backend(on_notice=tell_once))
        actions = Actions(backend, tell)
        page = Page(backend, actions)
        try:
            port = await stack.enter_async_context(page.listening(host, port, token))
        except OSError as error:
            problem = f"Cannot listen on {host}, port {port}: {error.strerror}."
            raise AgentdError(f"{problem} Choose another --port or --host.") from None
        prepare_for_long_work()
        emit(_address(host, port, token))
        tell("Whoever has this address can read and steer your runs. Ctrl-C stops the page.")
        await signals.get()
    # A second signal does not wait for the calls under way.
    endings = [asyncio.create_task(actions.interrupt_all()), asyncio.create_task(signals.get())]
    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    return 0


def _token() -> str:
    token = os.environ.get("AGENTD_UI_TOKEN") or secrets.token_hex(16)
    if len(token) < _SHORTEST_TOKEN:
        raise AgentdError(f"AGENTD_UI_TOKEN needs at least {_SHORTEST_TOKEN} characters.")
    return token


def _address(host: str, port: int, token: str) -> str:
    name = "127.0.0.1" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}/?token={quote(token, safe='')}"
