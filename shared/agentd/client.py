"""The Python API. The command line is built on it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from agentd import environment
from agentd.actors.blueprint import Definition, KeptResults
from agentd.actors.events import Event, Outcome, outcome_of, stops_run
from agentd.actors.ids import new_id
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.errors import AgentdError
from agentd.quantities import parse_dollars
from agentd.store import commands, queries, server
from agentd.store.connection import Connection
from agentd.store.refusals import refusal
from agentd.text import well_formed
from agentd.tools.host import Host


class Client:
    """Submits runs to a cluster, and reaches the actors in it."""

    def __init__(self, redis: Connection, *, attended: bool = True) -> None:
        self.redis = redis
        self._attended = attended  # there are workers, so a run that gets its answer goes on

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, url: str | None = None, *, on_outage: Callable[[str], object] = lambda _: None
    ) -> AsyncIterator[Self]:
        """`url` defaults to AGENTD_REDIS_URL."""
        url = url or environment.cluster_url("The Python API")
        async with Connection.open(url, on_outage=on_outage) as redis:
            yield cls(redis)

    async def host(self) -> Host | None:
        """What the workers offer, if one is alive."""
        return next(iter((await server.live_workers(self.redis)).values()), None)

    async def submit(
        self,
        file: str | Path | None = None,
        *,
        text: str | None = None,
        input: str = "",
        inputs: Mapping[str, Any] | None = None,
        model: str | None = None,
        cost_limit: float | None = None,
        workspace: str | None = None,
        network: bool = False,
        mounts: Sequence[str] = (),
        script: str | Path | None = None,
    ) -> "Run":
        """Starts a task or workflow file, or a task given word for word as `text`."""
        from agentd.definitions.load import Options, load  # most commands load no file

        if (file is None) == (text is None):
            raise AgentdError("Give submit either a file, or a task as text.")
        script = Path(script) if script else None
        options = Options(
            input, inputs or {}, model, cost_limit, workspace, network, mounts, script
        )
        return await self.start(load(Path(file or "task.md"), options, await self.host(), text))

    async def start(self, definition: Definition, run_id: str | None = None) -> "Run":
        await server.require_safe(self.redis)
        run_id = run_id or new_id("run")
        root_id = await commands.submit(self.redis, run_id, definition.root, definition.setup)
        return Run(self, run_id, root_id)

    async def run(self, run_id: str) -> "Run":
        """A run that exists already."""
        if ":" not in run_id and (root_id := await queries.run_field(self.redis, run_id, "root")):
            return Run(self, run_id, root_id)
        raise refusal("unknown_run", run_id)

    async def send(self, actor_id: str, payload: Any) -> None:
        """A message from `human`: text, or any JSON value."""
        payload = well_formed(payload) if isinstance(payload, str) else payload
        if len(msgspec.json.encode(payload)) > MAX_BYTES:
            raise AgentdError(f"The message is {TOO_LARGE}.")
        await commands.send_from_human(
            self.redis, actor_id, payload, resume_if_paused=self._attended
        )

    async def decide(
        self, actor_id: str, *, approved: bool, reason: str = "", call_id: str | None = None
    ) -> None:
        """Approves or denies the call that an actor waits about; with `call_id`, only that one."""
        await commands.decide(
            self.redis,
            actor_id,
            approved=approved,
            reason=well_formed(reason),
            call_id=call_id,
            resume_if_paused=self._attended,
        )

    async def cancel(self, actor_id: str, reason: str = "cancelled by human") -> None:
        """Stops an actor and all its descendants."""
        await commands.cancel_by_human(
            self.redis, actor_id, well_formed(reason), resume_if_paused=self._attended
        )


class Run:
    def __init__(self, client: Client, run_id: str, root_id: str) -> None:
        self.id, self.root_id = run_id, root_id
        self._client, self._redis = client, client.redis

    async def events(self, after: int = 0) -> AsyncIterator[Event]:
        """Each event after that `seq`, once and in order, until the run has finished or paused."""
        for pause in _pauses():
            page = await queries.events(self._redis, self.id, after, wait=True)
            for event in page:
                yield event
            after = page[-1]["seq"] if page else after
            if not page or stops_run(page[-1]):
                stop, seq = await queries.standing(self._redis, self.id)
                if stop and seq <= after:
                    return
            elif len(page) < queries.PAGE:
                await asyncio.sleep(pause)

    async def result(self) -> Outcome:
        """Waits until the run has finished or paused."""
        for pause in _pauses():
            stop, seq = await queries.standing(self._redis, self.id)
            if stop:
                break
            await queries.events(self._redis, self.id, seq, wait=True)
            await asyncio.sleep(pause)
        assert stop
        return outcome_of(stop)

    async def send(self, payload: Any) -> None:
        """A message from `human` to the root."""
        await self._client.send(self.root_id, payload)

    async def cancel(self) -> None:
        await self._client.cancel(self.root_id)

    async def interrupt(self) -> None:
        """Lets the calls under way finish, and pauses."""
        await commands.interrupt(self._redis, self.id)

    async def resume(self, cost_limit: float | str | None = None) -> int:
        """Goes on, under a new cost limit if one is given. Gives the `seq` at which it stood."""
        return await commands.resume(self._redis, self.id, _dollars(cost_limit))

    async def retry(self, cost_limit: float | str | None = None) -> "Run":
        """Runs a failed workflow again as a new run, keeping the results that it has."""
        return await self._client.start(await self.definition_for_retry(cost_limit))

    async def definition_for_retry(self, cost_limit: float | str | None = None) -> Definition:
        from agentd.workflows.progress import Progress  # Jinja is slow to import

        root = await queries.blueprint(self._redis, self.root_id)
        status = await queries.run_field(self._redis, self.id, "status")
        if root.kind != "workflow":
            raise AgentdError(f"{self.id} is a task, with no steps to keep. Run its file again.")
        if status not in ("failed", "cancelled"):
            advice = " Use `agentd resume`." if status == "paused" else ""
            raise AgentdError(f"{self.id} is {status}, and retry is for runs that failed.{advice}")

        async def replay(actor_id: str) -> tuple[Progress, KeptResults]:
            progress = Progress()
            for record in await queries.history(self._redis, actor_id):
                progress.apply(record)
            below = {
                child: (await replay(child))[1] for child in progress.retry.unfinished_workflows
            }
            return progress, progress.retry.kept(below)

        progress, kept = await replay(self.root_id)
        limit = root.capabilities.cost_limit if cost_limit is None else _dollars(cost_limit)
        root = replace(
            root,
            capabilities=replace(root.capabilities, cost_limit=limit),
            task=progress.task,
            context=progress.context,
            workflow=replace(progress.workflow, kept=kept),
        )
        return Definition(root, await queries.setup(self._redis, self.id))


def _pauses() -> Iterator[float]:
    """Seconds for which a follower lets events pile up: none at first, then a little."""
    return chain([0.0] * 4, [0.002, 0.005, 0.01], repeat(0.025))


def _dollars(amount: float | str | None) -> float | None:
    try:
        return None if amount is None else parse_dollars(amount)
    except ValueError as error:
        raise AgentdError(f"--cost-limit: {error}") from None
