"""One run, as a client sees it: following it, steering it, and going on with it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Generic, NamedTuple

import msgspec
from msgspec.structs import replace
from typing_extensions import TypeVar

from agentd import environment
from agentd.actors.blueprint import Behavior, Definition, Setup
from agentd.actors.events import Event, PublicEvent, RunCompleted, RunStopped, as_public
from agentd.actors.keys import RequestKey
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.actors.message import Message
from agentd.actors.network import hosts_from_option
from agentd.actors.outcome import Outcome
from agentd.actors.records import Record
from agentd.backend import Backend, Placement
from agentd.earlier_runs.follow_up import follow_up_definition
from agentd.errors import AgentdError
from agentd.quantities import parse_dollars
from agentd.store import batches, commands, queries
from agentd.store.connection import Connection
from agentd.store.event_cursor import EventCursor
from agentd.store.followers import wait_for_event
from agentd.store.refusals import refusal
from agentd.text import as_text, well_formed
from agentd.waiting import Waiting, waiting_in

T = TypeVar("T", default=Any)
Parser = Callable[[Any, str], Any]  # from a stored result and its actor's id to the user's type


class StoredActor(NamedTuple):
    """What events do not say of an actor. It is gone once the run's retention has passed."""

    behavior: Behavior
    mailbox: list[Message]
    conversation: list[Record]


class Run(Generic[T]):
    def __init__(
        self, backend: Backend, run_id: str, root_id: str, parse: Parser | None = None
    ) -> None:
        self.id, self.root_id = run_id, root_id
        self._backend, self._parse = backend, parse
        self._end: RunCompleted | None = None  # so that it outlasts the client

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @classmethod
    async def start(
        cls,
        backend: Backend,
        definition: Definition,
        placement: Placement,
        key: RequestKey | None = None,
        parse: Parser | None = None,
    ) -> "Run[Any]":
        """With a key that has started a run already, it gives that run."""
        run_id, root_id = await backend.start(definition, placement, key)
        assert root_id
        if key:
            await backend.take_up(run_id)
        return cls(backend, run_id, root_id, parse)

    @classmethod
    async def open(cls, backend: Backend, run_id: str, parse: Parser | None = None) -> "Run[Any]":
        if run_id.replace("-", "").isalnum():
            redis = await backend.connection(run_id)
            if root_id := await queries.run_field(redis, run_id, "root"):
                return cls(backend, run_id, root_id, parse)
        raise refusal("unknown_run", run_id)

    async def _redis(self) -> Connection:
        """Asked for only when it is needed, so that listing embedded runs starts no server."""
        return await self._backend.connection(self.id)

    async def events(self, after: int = 0) -> AsyncIterator[PublicEvent]:
        """Each event after that `seq`, once and in order, until the run has finished or paused.

        If a failover takes back events that were given, they begin again with `run_start`.
        """
        async for event in self.typed_events(after):
            yield as_public(event)

    async def typed_events(self, after: int = 0) -> AsyncIterator[Event]:
        cursor = EventCursor(await self._redis(), self.id, after)
        for pause in _pauses():
            page = await cursor.read()
            for event in page:
                yield event
            if not page or isinstance(page[-1], RunStopped):
                stop, seq = await queries.stop_and_seq(await self._redis(), self.id)
                if stop and (seq == cursor.seq or seq < after):
                    return
                await wait_for_event(await self._redis(), self.id, cursor.seq)
            elif not cursor.has_more:
                await asyncio.sleep(pause)

    async def result(self) -> Outcome[T]:
        """Waits until the run has finished or paused."""
        stop = self._end or await self._until_stopped()
        if isinstance(stop, RunCompleted):
            self._end = stop
        outcome = Outcome[T].at(stop)
        if self._parse and outcome.status == "completed":
            return replace(outcome, result=self._parse(outcome.result, self.root_id))
        return outcome

    async def _until_stopped(self) -> RunStopped:
        redis, pauses = await self._redis(), _pauses()
        while True:
            stop, seq = await queries.stop_and_seq(redis, self.id)
            if stop:
                return stop
            await wait_for_event(redis, self.id, seq)
            await asyncio.sleep(next(pauses))

    async def status(self) -> str:
        """`running`, `paused`, or how it ended."""
        return str(await queries.run_field(await self._redis(), self.id, "status"))

    async def setup(self) -> Setup:
        return await queries.setup(await self._redis(), self.id)

    async def last_seq(self) -> int:
        return (await queries.stop_and_seq(await self._redis(), self.id))[1]

    async def waiting(self) -> list[Waiting]:
        """The approvals and questions that wait for a person, the oldest first."""
        return await waiting_in(await self._redis(), self.id)

    async def waiting_for(self, actor_id: str) -> str | None:
        return await queries.actor_field(await self._redis(), actor_id, "waiting_for")

    async def stored_actor(self, actor_id: str) -> StoredActor | None:
        if not await queries.actor_field(await self._redis(), actor_id, "run"):
            return None
        [behavior] = await queries.behaviors(await self._redis(), [actor_id])
        mailbox = await queries.mailbox(await self._redis(), actor_id)
        return StoredActor(behavior, mailbox, await queries.history(await self._redis(), actor_id))

    async def send(
        self, payload: Any, *, to: str | None = None, urgent: bool = False, key: str | None = None
    ) -> None:
        """A message from `human` to the root, or to another of the run's actors.

        With `key`, it is sent once, however often this is called.
        """
        payload = _as_json(payload, "message")
        if len(msgspec.json.encode(payload)) > MAX_BYTES:
            raise AgentdError(f"The message is {TOO_LARGE}.")
        to = to or self.root_id
        await commands.send_from_human(
            await self._redis(),
            to,
            payload,
            urgent=urgent,
            resume_if_paused=await self._backend.take_up(self.id),
            key=RequestKey.of(key, to, payload),
        )

    async def decide(
        self,
        actor_id: str,
        *,
        approved: bool,
        reason: str = "",
        call_id: str | None = None,
        always: bool = False,
        by: str | None = None,
    ) -> None:
        """`by` is who decides, for the event. It defaults to the user of this process."""
        if always and not approved:
            raise AgentdError("Only an approval can cover every call of a tool. Deny each call.")
        await commands.decide(
            await self._redis(),
            actor_id,
            approved=approved,
            reason=well_formed(reason),
            by=well_formed(by or environment.user_name()),
            always=always,
            call_id=call_id,
            resume_if_paused=await self._backend.take_up(self.id),
        )

    async def cancel(self, actor_id: str | None = None, reason: str = "cancelled by human") -> None:
        """Stops the whole run, or one actor and its descendants."""
        if actor_id in (None, self.root_id):  # nothing is left to work on
            goes_on = not self._backend.has_died(self.id)
        else:
            goes_on = await self._backend.take_up(self.id)
        await commands.cancel_by_human(
            await self._redis(),
            self.id,
            actor_id or self.root_id,
            well_formed(reason),
            resume_if_paused=goes_on,
        )
        redis = await self._redis()
        if self._backend.has_died(self.id) and await batches.has_unwanted(redis, self.id):
            await self._backend.work_on(self.id)  # it takes a worker to tell the API
            await batches.until_cancelled(redis, self.id)

    async def interrupt(self) -> None:
        """Lets the calls under way finish, and pauses."""
        await commands.interrupt(await self._redis(), self.id)

    async def resume(
        self, cost_limit: float | str | None = None, *, allow_hosts: Sequence[str] = ()
    ) -> int:
        """Goes on, with any new cost limit and more hosts. Gives the `seq` at which it stood."""
        limit, hosts = _dollars(cost_limit), hosts_from_option(allow_hosts)
        await self._backend.work_on(self.id)
        return await commands.resume(await self._redis(), self.id, limit, hosts)

    async def follow_up(
        self,
        text: str,
        *,
        actor_id: str | None = None,
        cost_limit: float | str | None = None,
        key: str | None = None,
    ) -> "Run[T]":
        """Starts a new run from the conversation of the root, or of another finished agent.

        With `key`, it gives the same run however often it is called.
        """
        placement = await self._backend.placement_of(self.id)
        definition = await self.follow_up_definition(
            as_text(_as_json(text, "text")), actor_id, cost_limit
        )
        actor_id = actor_id or self.root_id
        parse = self._parse if actor_id == self.root_id else None
        request_key = RequestKey.of(key, actor_id, definition.root.task)
        return await Run.start(self._backend, definition, placement, request_key, parse)

    async def follow_up_definition(
        self, text: str, actor_id: str | None, cost_limit: float | str | None
    ) -> Definition:
        return await follow_up_definition(
            await self._redis(), self.id, actor_id or self.root_id, text, _dollars(cost_limit)
        )

    async def retry(self, cost_limit: float | str | None = None) -> "Run":
        """Runs a failed workflow again as a new run, keeping the results that it has."""
        placement = await self._backend.placement_of(self.id)
        return await Run.start(self._backend, await self.retry_definition(cost_limit), placement)

    async def retry_definition(self, cost_limit: float | str | None = None) -> Definition:
        from agentd.earlier_runs.retry import retry_definition  # Jinja is slow to import

        return await retry_definition(
            await self._redis(), self.id, self.root_id, _dollars(cost_limit)
        )


def _as_json(value: Any, what: str) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    from agentd.library.values import as_json  # pydantic is slow to import

    return as_json(value, what)


def _pauses() -> Iterator[float]:
    """Seconds for which a follower lets events pile up: none at first, then a little."""
    return chain([0.0] * 4, [0.002, 0.005, 0.01], repeat(0.025))


def _dollars(amount: float | str | None) -> float | None:
    try:
        return None if amount is None else parse_dollars(amount)
    except ValueError as error:
        raise AgentdError(f"--cost-limit: {error}") from None
