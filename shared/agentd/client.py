"""The Python API: submitting runs, and reaching their actors."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace as with_options
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from msgspec.structs import replace

from agentd.actors.events import RunPaused, RunStopped
from agentd.actors.keys import RequestKey, fingerprint, work_of
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.backend import Backend, OnNotice, Placement, RunEnds, open_backend
from agentd.definitions.load import Options, load
from agentd.earlier_runs.reuse import with_reuse
from agentd.errors import AgentdError, suggest
from agentd.library.agent import Agent
from agentd.library.function import as_functions
from agentd.library.program import Program
from agentd.library.values import as_input, as_json
from agentd.runs import Run
from agentd.store.encoding import json_text
from agentd.store.refusals import refusal

T = TypeVar("T")
STATUSES = ("running", "paused", "interrupted", "completed", "failed", "cancelled")


class ProgramOptions(TypedDict, total=False):
    model: str | None
    cost_limit: float | None
    workspace: str | Path | None
    network: bool | Sequence[str]
    mounts: Sequence[str | Path]
    batch: bool
    script: str | Path | list[Any] | None  # a file, or the list that it would hold


class SubmitOptions(ProgramOptions, total=False):
    text: str | None
    inputs: Mapping[str, Any] | None
    branch: str | None
    sample: int | None
    reuse: str | None
    key: str | None
    data: Any


class Client:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Only those given to `connect`, so that no task depends on what was submitted before it.
        self._functions_for_files = backend.functions.specs()

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        url: str | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        on_outage: OnNotice = lambda _: None,
    ) -> AsyncIterator[Self]:
        """`url` defaults to AGENTD_REDIS_URL. With neither, runs are embedded in this process.

        The client serves the calls of `tools`, and of the tools of the agents that it submits.
        """
        functions = as_functions(tools)
        async with open_backend(url, on_outage, long_lived=True) as backend:
            backend.functions.add(functions)
            yield cls(backend)

    @overload
    async def submit(
        self, file: Agent[T], input: Any = "", **options: Unpack[SubmitOptions]
    ) -> Run[T]: ...

    @overload
    async def submit(
        self, file: str | Path | None = None, input: Any = "", **options: Unpack[SubmitOptions]
    ) -> Run[Any]: ...

    async def submit(
        self,
        file: Agent[Any] | str | Path | None = None,
        input: Any = "",
        **options: Unpack[SubmitOptions],
    ) -> Run[Any]:
        """Starts an agent, a task or workflow file, or a task given word for word as `text`.

        With `key`, it gives the same run for the same key. `data` is for the run's functions.
        """
        text, data = options.get("text"), json_text(as_json(options.get("data"), "data"))
        if (file is None) == (text is None):
            raise AgentdError("Give submit either an agent or a file, or else a task as text.")
        if len(data.encode()) > MAX_BYTES:
            raise AgentdError(f"The data is {TOO_LARGE}.")
        placement, given = await self._place(options, SubmitOptions.__annotations__)
        given = with_options(
            given,
            input=as_input(input),
            inputs=options.get("inputs") or {},
            branch=options.get("branch"),
            sample=options.get("sample"),
        )
        if isinstance(file, Agent):
            self._backend.functions.add(file.functions)
            definition, parse = file.define(given, placement.host), file.parse
        else:
            definition, parse = load(Path(file or "task.md"), given, placement.host, text), None
        definition = replace(definition, setup=replace(definition.setup, data=data))
        is_scripted = definition.setup.script is not None
        key = RequestKey.of(options.get("key"), work_of(definition.root), data, is_scripted)
        if (earlier := options.get("reuse")) is not None:
            definition = await with_reuse(self._backend, definition, earlier)
        return await Run.start(self._backend, definition, placement, key, parse)

    @asynccontextmanager
    async def program(self, key: str, **options: Unpack[ProgramOptions]) -> AsyncIterator[Program]:
        """Makes the code inside the `async with` the root of a run."""
        placement, given = await self._place(options, ProgramOptions.__annotations__)
        async with Program.open(self._backend, key, given, placement) as program:
            yield program

    async def _place(
        self, options: ProgramOptions, known: Iterable[str]
    ) -> tuple[Placement, Options]:
        for name in options.keys() - set(known):
            raise AgentdError(f'There is no option "{name}". {suggest(name, known)}')
        workspace, script = options.get("workspace"), options.get("script")
        placement = await self._backend.place(str(workspace) if workspace else None)
        return placement, Options(
            model=options.get("model"),
            cost_limit=options.get("cost_limit"),
            workspace=placement.workspace,
            network=options.get("network", False),
            mounts=list(map(str, options.get("mounts", ()))),
            batch=options.get("batch", False),
            script=Path(script) if isinstance(script, str) else script,
            functions=self._functions_for_files,
        )

    @overload
    async def run(
        self, run_id: str | None = None, *, key: str | None = None, agent: Agent[T]
    ) -> Run[T]: ...

    @overload
    async def run(self, run_id: str | None = None, *, key: str | None = None) -> Run[Any]: ...

    async def run(
        self, run_id: str | None = None, *, key: str | None = None, agent: Agent[Any] | None = None
    ) -> Run[Any]:
        """A run that exists already. With its `agent`, its result has that agent's type."""
        if (run_id is None) == (key is None):
            raise AgentdError("Give `run` either a run's id or a key.")
        if not (run_id := run_id or await self._backend.run_with_key(fingerprint(key))):
            raise AgentdError(f'No run has the key "{key}".')
        self._backend.functions.add(agent.functions if agent else ())
        run = await Run.open(self._backend, run_id, agent.parse if agent else None)
        if key is not None:
            await self._backend.take_up(run_id)
        return run

    async def runs(self, status: str | None = None) -> list[Run]:
        """Those that `agentd ls` lists, the newest first, or only those with that status."""
        if status not in (None, *STATUSES):
            raise AgentdError(f'There is no status "{status}". {suggest(str(status), STATUSES)}')
        found = sorted(await self._backend.runs(), key=lambda ends: ends.first.timestamp)
        return [
            Run(self._backend, ends.first.run_id, ends.first.actor_id)
            for ends in reversed(found)
            if status is None or status in self._statuses(ends)
        ]

    def _statuses(self, ends: RunEnds) -> set[str]:
        """A run that was interrupted is paused too."""
        if isinstance(ends.last, RunStopped):
            was_interrupted = isinstance(ends.last, RunPaused) and ends.last.reason == "interrupted"
            return {"paused", "interrupted"} if was_interrupted else {ends.last.status}
        has_died = self._backend.has_died(ends.first.run_id)
        return {"paused", "interrupted"} if has_died else {"running"}

    async def send(
        self, actor_id: str, payload: Any, *, urgent: bool = False, key: str | None = None
    ) -> None:
        """A message from `human`: text, or any JSON value. An urgent one joins the current turn."""
        await (await self._run_of(actor_id)).send(payload, to=actor_id, urgent=urgent, key=key)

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
        """Approves or denies the call that an actor waits about; with `call_id`, only that one."""
        run = await self._run_of(actor_id)
        await run.decide(
            actor_id, approved=approved, reason=reason, call_id=call_id, always=always, by=by
        )

    async def cancel(self, actor_id: str, reason: str = "cancelled by human") -> None:
        """Stops an actor and all its descendants."""
        await (await self._run_of(actor_id)).cancel(actor_id, reason)

    async def _run_of(self, actor_id: str) -> Run:
        is_well_formed = actor_id.replace("-", "").isalnum()
        for target in await self._backend.matches(actor_id) if is_well_formed else ():
            if target.actor_id == actor_id:
                return await self.run(target.run_id)
        raise refusal("unknown_actor", actor_id)
