"""Where a workflow stands: a pure fold over its root's history, one result at a time."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from agentd.actors.blueprint import Blueprint, Step, Workflow
from agentd.actors.limits import MAX_GATHERED
from agentd.actors.message import Message
from agentd.actors.records import Launched, Opened, Record
from agentd.text import as_text
from agentd.workflows.children import child_for, without_the_items
from agentd.workflows.conditions import is_true
from agentd.workflows.expressions import ExpressionError, mentions
from agentd.workflows.items import items_of
from agentd.workflows.retry import RetryState


@dataclass
class _StepUnderWay:
    """A step without for_each has a single item."""

    step: Step
    context: dict[str, Any]
    items: list[Any]
    results: list[Any]
    begun: int = 0
    ended: int = 0
    size: int = 0  # of the results so far


@dataclass
class Job:
    """One item of a step, through all its rounds and tries."""

    stage: _StepUnderWay = field(repr=False)
    index: int | None
    first: Blueprint | None = None  # as it was first asked
    child: Blueprint | None = None  # as it is asked now
    round: int = 1
    failures: int = 0

    @property
    def key(self) -> str:
        return f"{self.stage.step.name}/{self.index}/{self.round}/{self.failures}"


class Progress:
    def __init__(self) -> None:
        self.length = 0
        self.ready: dict[str, Job] = {}  # jobs whose child is still to be created, in order
        self.running: dict[str, Job] = {}  # by the child's id
        self.failure: tuple[str, Any] | None = None  # the reason, and the last text
        self.workflow = Workflow(())
        self.context: dict[str, Any] = {}
        self.task = ""
        self._steps: dict[str, dict[str, Any]] = {}
        self._unmet: dict[str, int] = {}
        self._needed_by: dict[str, list[Step]] = defaultdict(list)
        self._due: deque[Step | _StepUnderWay] = deque()
        self.retry = RetryState(self.workflow.kept, self._needed_by)

    @property
    def finished(self) -> bool:
        return len(self._steps) == len(self.workflow.steps)

    @property
    def result(self) -> Any:
        """That of the last step in the file that ran."""
        ended = (self._steps[step.name] for step in reversed(self.workflow.steps))
        return next((step["result"] for step in ended if step["status"] != "skipped"), "")

    def apply(self, record: Record) -> None:
        self.length += 1
        match record:
            case Workflow():
                self.workflow, self.retry = record, RetryState(record.kept, self._needed_by)
            case Opened():
                for message in record.messages:
                    self._receive(message)
                    self._advance()
            case Launched():
                for child_id, key in record.jobs.items():
                    job = self.running[child_id] = self.ready.pop(key)
                    if job.child and job.child.workflow:
                        self.retry.unfinished_workflows[child_id] = (job.child, job.index)

    def children(self, most: int) -> Iterator[tuple[str, Blueprint]]:
        """The key and blueprint of the next jobs to launch."""
        return ((key, job.child) for key, job in islice(self.ready.items(), most) if job.child)

    def _receive(self, message: Message) -> None:
        if message.kind == "task":
            self.task, self.context = message.payload, message.context
            for step in self.workflow.steps:
                self._unmet[step.name] = len(step.needs)
                for need in step.needs:
                    self._needed_by[need].append(step)
            self._due.extend(step for step in self.workflow.steps if not step.needs)
        elif job := self.running.pop(message.sender, None):
            if message.status == "completed":
                self.retry.unfinished_workflows.pop(message.sender, None)
                self._succeed(job, message.payload)
            elif job.failures < job.stage.step.retries:
                job.failures += 1
                self.ready[job.key] = job
            else:
                self._end(job, message.payload, message.status or "failed", message.reason)

    def _advance(self) -> None:
        while self._due and not self.failure:
            due = self._due.popleft()
            if isinstance(due, Step):
                self._begin_step(due)
            elif due.begun < len(due.items) and due.begun - due.ended < due.step.max_parallel:
                due.begun += 1
                self._due.appendleft(due)
                self._begin_job(Job(due, None if due.step.for_each is None else due.begun - 1))

    def _scope(self, job: Job | None = None) -> dict[str, Any]:
        item = {} if job is None or job.index is None else {"item": job.stage.items[job.index]}
        return {"inputs": self.workflow.inputs, "steps": self._steps, **item}

    def _begin_step(self, step: Step) -> None:
        try:
            is_tested_once = step.condition and not mentions(step.condition, "item")
            if step.condition and is_tested_once and not is_true(step.condition, self._scope()):
                self._end_step(step, None, "skipped", None)
                return
            items = [None] if step.for_each is None else items_of(step, self._scope())
        except ExpressionError as error:
            self._fail_unless_allowed(step, step.name, "", str(error))
            self._end_step(step, "", "failed", str(error))
            return
        if not items:
            self._end_step(step, [], "completed", None)
            return
        ended = ((name, self._steps[name]) for name in step.needs)
        context = {
            name: need["result"] if need["status"] == "completed" else need
            for name, need in ended
            if need["status"] != "skipped"
        }
        context = without_the_items(step, context, items) if step.needs else self.context
        self._due.append(_StepUnderWay(step, context, items, [None] * len(items)))

    def _begin_job(self, job: Job, last: dict[str, Any] | None = None) -> None:
        step, scope = job.stage.step, self._scope(job)
        item = {"item": scope["item"]} if "item" in scope else {}
        try:
            is_tested_here = (
                item and not last and step.condition and mentions(step.condition, "item")
            )
            if step.condition and is_tested_here and not is_true(step.condition, scope):
                self._end(job, None, "skipped", None)
                return
            job.child = child_for(step, scope, job.stage.context | item | (last or {}))
        except ExpressionError as error:
            self._end(job, "", "failed", str(error))
            return
        job.first = job.first or job.child
        if not last and (kept := self.retry.find((job.child, job.index))):
            self._end(job, kept[0], "completed", None)
            return
        job.child = self.retry.run_again((job.child, job.index))
        self.ready[job.key] = job

    def _succeed(self, job: Job, result: Any) -> None:
        step = job.stage.step
        if step.until:
            self._steps[step.name] = {"result": result, "status": "completed", "reason": None}
            try:
                done = is_true(step.until, self._scope(job))
            except ExpressionError as error:
                done, reason = None, str(error)
            del self._steps[step.name]
            if done is None:
                self._end(job, result, "failed", reason)
                return
            if not done and job.round >= step.max_rounds:
                reason = f"max_rounds: `until` was still false after {job.round} rounds"
                self._end(job, result, "failed", reason)
                return
            if not done:
                job.round += 1
                self._begin_job(job, {"last_result": result})
                return
        self._end(job, result, "completed", None)

    def _end(self, job: Job, result: Any, status: str, reason: str | None) -> None:
        stage, step = job.stage, job.stage.step
        failed = status not in ("completed", "skipped")
        if status == "completed" and job.first:
            self.retry.completed((job.first, job.index), result)
        elif failed:
            label = step.name if job.index is None else f"{step.name}[{job.index}]"
            self._fail_unless_allowed(step, label, result, str(reason))
        if job.index is None:
            self._end_step(step, result, status, reason)
            return
        stage.results[job.index] = {"status": status, "reason": reason} if failed else result
        stage.ended, stage.size = stage.ended + 1, stage.size + len(as_text(result))
        if stage.size > MAX_GATHERED:
            reason = "its results together are larger than the limit of 32 MB. Write them to files."
            self.failure = self.failure or (f'step "{step.name}" failed: {reason}', "")
        if stage.ended == len(stage.items):
            self._end_step(step, stage.results, "completed", None)
            return
        self._due.append(stage)

    def _fail_unless_allowed(self, step: Step, label: str, said: Any, reason: str) -> None:
        if step.on_failure == "stop":
            self.failure = self.failure or (f'step "{label}" failed: {reason}', said)

    def _end_step(self, step: Step, result: Any, status: str, reason: str | None) -> None:
        self._steps[step.name] = {"result": result, "status": status, "reason": reason}
        for later in self._needed_by[step.name]:
            self._unmet[later.name] -= 1
            if not self._unmet[later.name]:
                self._due.append(later)
