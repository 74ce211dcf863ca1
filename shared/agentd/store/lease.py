"""An actor in a worker's hands, and the transitions that only the lease's holder may make."""

import asyncio
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentd.actors.blueprint import Blueprint, Kind, Settings
from agentd.actors.capabilities import Capabilities
from agentd.actors.limits import MAX_ACTORS
from agentd.actors.network import with_hosts
from agentd.actors.records import Launched, Record, Returned, ToolCall, Wait, decode_record
from agentd.store import encoding, queries
from agentd.store.connection import Connection
from agentd.store.encoding import SUMMARY, json_text, milliseconds, present
from agentd.text import as_text


class LeaseEnded(Exception):
    """The actor has to wait, or has been stopped, so its lease has ended in mid-turn."""


class WorstCase(Struct, frozen=True):
    """The worst case of a call: nano-dollars for its prompt, and for each token of output."""

    input: int
    rate: int
    max_tokens: int
    counted: bool
    size: int
    rough: bool = False  # the prompt is bounded mostly by its bytes, so counting would lower it
    batched: bool = False


class HoldRequest(Struct, frozen=True, omit_defaults=True):
    """What a call of the model asks to have held."""

    worst_case: WorstCase
    model: str
    jitter: float
    prefix: str | None = None


class Hold(Struct, frozen=True):
    count: Literal["advised", "required"] | None = None  # the prompt's tokens, and ask again
    max_tokens: int = 0
    size: int = 0  # of the largest request that it covers
    leads: bool = False


class BatchedCall(Struct, frozen=True):
    """The result of the call that an actor has put into a batch, or else what it last did."""

    result: str | None = None  # JSON
    digest: str = ""
    max_tokens: int = 0
    waited_ms: int = 0
    goes_direct: bool = False
    longest_reply: int = 0


class Charge(Struct, frozen=True):
    """What a reply has cost. A server that reports no tokens leaves the first two unknown."""

    cost: int | None
    output_tokens: int | None
    event: Mapping[str, Any]


class Retry(Struct, frozen=True, omit_defaults=True):
    """The terms on which a call is tried again after a passing fault."""

    patience_ms: int
    jitter: float
    after_ms: int | None = None  # the delay that the server asked for
    model: str | None = None  # if every worker's calls to it are to be held back
    is_connection_fault: bool = False


class LeasedActor(Struct, frozen=True, kw_only=True):
    id: str
    token: str
    run: str
    name: str
    kind: Kind
    parent: str | None = None
    customer: str
    calls: int  # model calls in its life
    failures: int  # calls in a row that brought no reply
    raised_tokens: int = 0  # its max_tokens, once a reply that was cut off has doubled it
    start: int  # the first record of its history that still matters
    length: int
    opened: str | None = None  # the last record, if a turn has just been opened
    hold: Hold | None = None  # for its first call, if its workflow has requested that
    is_reusing: bool = False  # its counterpart in an earlier run may have its next reply
    alone: bool
    copy: str | None = None  # these four are as in lua/fields.lua
    parent_copy: str | None = None
    merge: Literal["trying", "landing", "committing"] | None = None
    merge_attempts: int = 0
    settings: str = ""  # a workflow needs neither: its steps have their own
    capabilities: str = ""
    added_hosts: str = ""  # as in the run's row
    run_began_ms: float = 0


class Dispatch(Struct, frozen=True):
    enqueue: bool = False
    outcome: str | None = None
    overdue: Literal["offered", "claimed"] | None = None


class Lease:
    """Methods that return at once ride in the same round trip as the next one that is awaited."""

    def __init__(
        self, redis: Connection, taken: LeasedActor, on_release: Callable[[], object]
    ) -> None:
        self.redis, self.actor = redis, taken
        self.calls, self.failures = taken.calls, taken.failures
        self.raised_tokens, self.is_reusing = taken.raised_tokens, taken.is_reusing
        self._on_release, self._first_hold = on_release, taken.hold
        self._unsent: list[dict[str, Any]] = []
        self._posted: list[asyncio.Future[Any]] = []

    @cached_property
    def settings(self) -> Settings:
        return msgspec.json.decode(self.actor.settings, type=Settings)

    @cached_property
    def capabilities(self) -> Capabilities:
        granted = msgspec.json.decode(self.actor.capabilities, type=Capabilities)
        if not self.actor.added_hosts or self.settings.chose_network:
            return granted
        network = with_hosts(granted.network, tuple(self.actor.added_hosts.split()))
        return msgspec.structs.replace(granted, network=network)

    async def history(self, start: int) -> list[Record]:
        """The records from `start` on, as they stood when the lease began."""
        length, opened = self.actor.length, self.actor.opened
        last = [decode_record(opened)] if opened and start < length else []
        stop = length - len(last)
        if start >= stop:
            return last
        return await queries.history(self.redis, self.actor.id, start, stop - 1) + last

    def append(self, record: Record, *, restart: bool = False) -> None:
        self._unsent.append({"record": json_text(record), "restart": restart})

    async def hold(self, request: HoldRequest) -> Hold:
        taken, self._first_hold = self._first_hold, None
        wanted = request.worst_case
        if taken and wanted.size <= taken.size and taken.max_tokens <= wanted.max_tokens:
            return taken
        return msgspec.convert(await self.request("hold", **msgspec.structs.asdict(request)), Hold)

    async def join_batch(self, request: str, digest: str) -> None:
        await self.request("join_batch", request=request, digest=digest)

    async def collect_batched(self) -> BatchedCall:
        """Ends the lease if the result is still to come."""
        return msgspec.convert(await self.request("collect_batched"), BatchedCall)

    def begin_reply(self, input_cost: int | None) -> None:
        self.post("begin_reply", input=input_cost)

    def store_reply(
        self,
        charge: Charge,
        said: str,
        record: Record | None,
        *,
        restart: bool = False,
        was_shrunk: bool = False,
    ) -> None:
        """Without a record, the reply is only paid for, and will be asked for again."""
        if record:
            self.calls, self.failures = self.calls + 1, 0
        self.post(
            "store_reply",
            cost=charge.cost,
            output_tokens=charge.output_tokens,
            event={name: json_text(field) for name, field in charge.event.items()},
            said=said or None,
            record=record and json_text(record),
            restart=restart,
            was_shrunk=was_shrunk or None,
            raised_tokens=self.raised_tokens or None,
        )

    async def fail_call(
        self,
        reason: str,
        *,
        request_id: str | None = None,
        may_be_billed: bool = False,
        was_batched: bool = False,
        retry: Retry | None = None,
        needs_a_person: bool = False,
        has_expired: bool = False,
    ) -> None:
        self.failures += 1
        await self.request(
            "fail_call",
            reason=reason,
            request_id=request_id,
            may_be_billed=may_be_billed,
            retry=retry,
            needs_a_person=needs_a_person,
            was_batched=was_batched,
            has_expired=has_expired,
        )

    def announce_tool(self, call: ToolCall) -> None:
        self.post("start_tool", **_describe(call))

    async def start_tool(
        self, call: ToolCall, record: Record | None, *, changes_files: bool
    ) -> int:
        """Gives the number of the run's period, if the call changes files."""
        stored = record and json_text(record)
        reply = await self.request(
            "start_tool", record=stored, changes_files=changes_files, **_describe(call)
        )
        return int(reply["period"])

    def finish_tool(self, call: ToolCall, result: Returned, notices: tuple[str, ...] = ()) -> None:
        self.post("finish_tool", result=_result(call, result, notices))

    def report_tool_problem(self, tool: str, reason: str) -> None:
        self.post("report_tool_problem", tool=tool, reason=reason)

    async def send(
        self,
        call: ToolCall,
        result: Returned,
        *,
        to: str,
        customer: str,
        payload: Any,
        urgent: bool,
    ) -> None:
        message = {"to": to, "customer": customer, "payload": encoding.value(payload)}
        await self.request("send", result=_result(call, result), urgent=urgent, **message)

    async def create(
        self, call: ToolCall, result: Returned, *, child_id: str, child: Blueprint, customer: str
    ) -> None:
        await self.request(
            "create",
            child=encoding.child(child_id, child),
            customer=customer,
            create_limit=self.capabilities.create_limit,
            most_actors=MAX_ACTORS,
            result=_result(call, result),
        )

    async def become(
        self,
        call: ToolCall,
        result: Returned,
        *,
        prompt: str,
        tools: tuple[str, ...] | None,
        context: Any,
        reason: str | None,
        forget: bool,
    ) -> None:
        await self.request(
            "become",
            prompt=prompt,
            tools=None if tools is None else json_text(tools),
            context=None if context is None else encoding.value(context),
            reason=reason,
            forget=forget,
            result=_result(call, result),
        )

    async def cancel(self, call: ToolCall, result: Returned, *, target: str, reason: str) -> None:
        await self.request("cancel", target=target, reason=reason, result=_result(call, result))

    async def ask_approval(self, call: ToolCall) -> Record:
        """Returns only if a person has approved every call of that tool."""
        reply = await self.request(
            "ask_approval", tool=call.name, call_id=call.id, input=json_text(call.input)
        )
        return decode_record(reply["decided"])

    async def dispatch_call(
        self, call_id: str, request: Struct, *, patience: float, enqueued: bool
    ) -> Dispatch:
        reply = await self.request(
            "dispatch_call",
            call_id=call_id,
            request=json_text(request),
            toolchain=self.settings.toolchain,
            patience_ms=milliseconds(patience),
            enqueued=enqueued,
        )
        return msgspec.convert(reply, Dispatch)

    async def hand_back(self) -> None:
        await self.request("hand_back")

    async def wait(self, wait: Wait, closing_text: str) -> None:
        terms = present(any=wait.until == "any", timeout_ms=milliseconds(wait.timeout))
        await self.release("end_turn", wait=terms, text=closing_text or None)

    async def answer(self, answer: Any, *, as_json: bool) -> None:
        await self.release("end_turn", answer=encoding.value(answer, as_json=as_json))

    async def end_without_answer(self, closing_text: str) -> None:
        """Returns only if an answer is due, and the turn therefore goes on."""
        await self.request("end_turn", text=closing_text or None)

    def report_items(self, failed: int, projected_usd: float | None = None) -> None:
        projected = None if projected_usd is None else json_text(projected_usd)
        self.post("report_items", failed=failed, projected_usd=projected)

    async def launch(
        self,
        children: Mapping[str, tuple[Blueprint, HoldRequest | None]],
        record: Launched,
        *,
        more: bool,
        unlaunched: int = 0,
    ) -> None:
        """Each child comes with the hold request for its first call, if that is known."""
        await self.release(
            "launch",
            children=[encoding.child(id, *child) for id, child in children.items()],
            record=json_text(record) if children else None,
            more=more,
            unlaunched=unlaunched,
            most_actors=MAX_ACTORS,
        )

    async def fail(self, reason: str, said: str | None = None) -> None:
        await self.release("fail", reason=reason, said=said)

    def post(self, transition: str, **given: Any) -> None:
        """Queues a fenced transition, which goes with the next one that is awaited."""
        fence = {"actor": self.actor.id, "lease": self.actor.token}
        self._posted += [self.redis.post("append", **fence, **record) for record in self._unsent]
        self._posted.append(self.redis.post(transition, **fence, **given))
        self._unsent.clear()

    async def _last_reply(self) -> Any:
        posted, self._posted = self._posted, []
        return [await future for future in posted][-1]

    async def request(self, transition: str, **given: Any) -> Any:
        """Makes a fenced transition and gives its reply. Raises LeaseEnded if it ends the lease."""
        self.post(transition, **given)
        reply = await self._last_reply()
        if reply and reply.get("released"):
            raise LeaseEnded
        return reply

    async def release(self, transition: str, **given: Any) -> None:
        """Makes a fenced transition that always ends the lease."""
        self.post(transition, **given)
        self._on_release()  # so that the worker takes its next actor in this round trip
        await self._last_reply()


def _describe(call: ToolCall) -> dict[str, str]:
    telling = [call.input[name] for name in ("command", "pattern", "path") if name in call.input]
    main = telling[0] if telling else call.input
    return {"tool": call.name, "call_id": call.id, "summary": as_text(main)[:SUMMARY]}


def _result(call: ToolCall, result: Returned, notices: tuple[str, ...] = ()) -> dict[str, Any]:
    return present(
        record=json_text(result),
        tool=call.name,
        call_id=call.id,
        is_error=result.is_error,
        summary=result.text[:SUMMARY],
        notices=notices or None,
    )
