"""The Python API: submitting runs, and reaching their actors. The command line is built on it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

from agentd.backend import Backend, OnNotice, open_backend
from agentd.errors import AgentdError
from agentd.runs import Run
from agentd.store.refusals import refusal


class Client:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, url: str | None = None, *, on_outage: OnNotice = lambda _: None
    ) -> AsyncIterator[Self]:
        """`url` defaults to AGENTD_REDIS_URL. With neither, runs are embedded in this process."""
        async with open_backend(url, on_outage, long_lived=True) as backend:
            yield cls(backend)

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
        network: bool | Sequence[str] = False,
        mounts: Sequence[str] = (),
        script: str | Path | None = None,
        batch: bool = False,
        branch: str | None = None,
    ) -> Run:
        """Starts a task or workflow file, or a task given word for word as `text`."""
        from agentd.definitions.load import Options, load  # slow to import

        if (file is None) == (text is None):
            raise AgentdError("Give submit either a file, or a task as text.")
        placement = await self._backend.place(workspace)
        options = Options(
            input=input,
            inputs=inputs or {},
            model=model,
            cost_limit=cost_limit,
            workspace=placement.workspace,
            network=network,
            mounts=mounts,
            batch=batch,
            script=Path(script) if script else None,
            branch=branch,
        )
        definition = load(Path(file or "task.md"), options, placement.host, text)
        return await Run.start(self._backend, definition, placement)

    async def run(self, run_id: str) -> Run:
        """A run that exists already."""
        return await Run.open(self._backend, run_id)

    async def send(self, actor_id: str, payload: Any, *, urgent: bool = False) -> None:
        """A message from `human`: text, or any JSON value. An urgent one joins the current turn."""
        await (await self._run_of(actor_id)).send(payload, to=actor_id, urgent=urgent)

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
