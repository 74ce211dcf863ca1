"""Where a workflow stands: a pure fold over its root's history, one result at a time."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from agentd.actors.blueprint import Blueprint, Step, Workflow
from agentd.actors.message import Message
from agentd.actors.records import Launched, Opened, Record, Returned
from agentd.workflows.children import child_for, without_the_items
from agentd.workflows.conditions import is_true
from agentd.workflows.expressions import ExpressionError, mentions, render_text
from agentd.workflows.items import items_of
from agentd.workflows.retry import RetryState
from agentd.workflows.saving import Save, has_rows_to_save, takes_results
from agentd.workflows.stage import Ending, Job, Stage


class Progress:
    def __init__(self) -> None:
        self.length = 0
        self.ready: dict[str, Job] = {}  # jobs whose child is still to be created, in order
        self.running: dict[str, Job] = {}  # by the child's id
        self.sampled: dict[str, Job] = {}  # likewise, all that a sample has launched
        self.fan_outs: dict[str, Stage] = {}  # the `for_each` steps that have begun
        self.saves: dict[str, Save] = {}  # by step, the files that are still to be written
        self.failure: tuple[str, Any] | None = None  # the reason, and the last text
        self.failed_items = 0
        self.workflow = Workflow(())
        self.context: dict[str, Any] = {}
        self.task = ""
        self._steps: dict[str, dict[str, Any]] = {}
        self._unmet: dict[str, int] = {}
        self._needed_by: dict[str, list[Step]] = defaultdict(list)
        self._due: deque[Step | Stage] = deque()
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
                    self._launched(child_id, key)
            case Returned(is_error=False):  # the call's id is the name of the step
                self._saved(self.saves.pop(record.call_id))
                self._advance()

    def children(self, most: int) -> Iterator[tuple[str, Blueprint]]:
        """The key and blueprint of the next jobs to launch."""
        for key, job in islice(self.ready.items(), most):
            if job.child and job.stage.step.for_each is not None:
                yield key, replace(job.child, item_count=len(job.stage.items))
            elif job.child:
                yield key, job.child

    def _launched(self, child_id: str, key: str) -> None:
        if not (job := self.ready.pop(key, None)):
            return  # a run of format 1 may have launched it for a list or a "No." that it misread
        self.running[child_id] = job
        if self.workflow.sample:
            self.sampled[child_id] = job
        if job.first and job.child and job.child.workflow:
            self.retry.workflows[child_id] = (job.first, job.index), (job.child, job.index)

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
                self._succeed(job, message.payload)
            elif job.failures < job.stage.step.retries:
                self.retry.workflows.pop(message.sender, None)
                job.failures += 1
                self.ready[job.key] = job
            else:
                self._end(job, Ending(message.status or "failed", message.payload, message.reason))

    def _advance(self) -> None:
        while self._due and not self.failure:
            due = self._due.popleft()
            if isinstance(due, Step):
                self._begin_step(due)
            elif due.has_room:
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
                self._end_step(step, Ending("skipped"))
                return
            items = [None] if step.for_each is None else items_of(step, self._scope())
            path = step.save and render_text(step.save, self._scope())
        except ExpressionError as error:
            self._fail_unless_allowed(step, step.name, "", str(error))
            self._end_step(step, Ending("failed", "", str(error)))
            return
        ran = (name for name in step.needs if self._steps[name]["status"] != "skipped")
        context = {name: self._as_context(name) for name in ran}
        context = without_the_items(step, context, items) if step.needs else self.context
        stage = Stage(step, context, items, path)
        if step.for_each is not None:
            stage.fan_out(self.fan_outs.values(), self.workflow.sample)
            self.fan_outs[step.name] = stage
        if items:
            self._due.append(stage)
        else:
            self._end_stage(stage)

    def _as_context(self, name: str) -> Any:
        need = self._steps[name]
        if need["status"] != "completed":
            return need
        stage = self.fan_outs.get(name)
        return stage.results_beside_items() if stage and not stage.is_too_large else need["result"]

    def _begin_job(self, job: Job, last: dict[str, Any] | None = None) -> None:
        step, scope = job.stage.step, self._scope(job)
        try:
            is_tested_here = "item" in scope and not last and mentions(step.condition, "item")
            if step.condition and is_tested_here and not is_true(step.condition, scope):
                self._end(job, Ending("skipped"))
                return
            job.child = child_for(step, scope, job.stage.context_of(job.index) | (last or {}))
        except ExpressionError as error:
            self._end(job, Ending("failed", "", str(error)))
            return
        job.first = job.first or job.child
        if not last and (kept := self.retry.find((job.child, job.index))):
            self._end(job, Ending("completed", kept[0]))
            return
        job.child = self.retry.run_again((job.child, job.index))
        self.ready[job.key] = job

    def _succeed(self, job: Job, result: Any) -> None:
        step = job.stage.step
        if not step.until:
            self._end(job, Ending("completed", result))
            return
        steps = self._steps | {step.name: Ending("completed", result)._asdict()}
        try:
            is_done = is_true(step.until, self._scope(job) | {"steps": steps})
        except ExpressionError as error:
            self._end(job, Ending("failed", result, str(error)))
            return
        if is_done:
            self._end(job, Ending("completed", result))
        elif job.round >= step.max_rounds:
            reason = f"max_rounds: `until` was still false after {job.round} rounds"
            self._end(job, Ending("failed", result, reason))
        else:
            job.round += 1
            self._begin_job(job, {"last_result": result})

    def _end(self, job: Job, ending: Ending) -> None:
        stage, step = job.stage, job.stage.step
        stage.end_item(job.index or 0, ending)
        if ending.status == "completed" and job.first:
            self.retry.completed((job.first, job.index), ending.result)
        elif ending.has_failed and job.index is None:
            self._fail_unless_allowed(step, step.name, ending.result, str(ending.reason))
        elif ending.has_failed:
            self._item_failed(stage, f"{step.name}[{job.index}]", ending)
        if job.index is None and ending.status != "completed":
            self._end_step(step, ending)
        elif stage.has_ended:
            self._end_stage(stage)
        else:
            self._due.append(stage)

    def _item_failed(self, stage: Stage, label: str, ending: Ending) -> None:
        """If that stops the workflow, the rows that have been paid for are saved first."""
        if ending.status == "failed" or not self.failure:  # not those that a failure takes along
            self.failed_items += 1
        self._fail_unless_allowed(stage.step, label, ending.result, str(ending.reason))
        if self.failure and has_rows_to_save(stage):
            self.saves[stage.step.name] = Save(stage)

    def _end_stage(self, stage: Stage) -> None:
        name = stage.step.name
        if self.failure and not has_rows_to_save(stage):
            return
        others = (step for step in self.workflow.steps if step is not stage.step)
        is_too_large = stage.is_too_large and (
            not stage.path or any(takes_results(step, name) for step in others)
        )
        if is_too_large or (stage.path and not self.retry.is_saved(name)):
            self.saves[name] = Save(stage, is_too_large)
        else:
            self._end_step(stage.step, Ending("completed", stage.result()))

    def _saved(self, save: Save) -> None:
        if save.stage.has_ended and not save.is_too_large:
            self.retry.saved(save.stage.step.name)
            self._end_step(save.stage.step, Ending("completed", save.stage.result()))
        elif save.is_too_large:
            self.failure = self.failure or (save.too_large(str(save.stage.path)), "")

    def _fail_unless_allowed(self, step: Step, label: str, said: Any, reason: str) -> None:
        if step.on_failure == "stop":
            self.failure = self.failure or (f'step "{label}" failed: {reason}', said)

    def _end_step(self, step: Step, ending: Ending) -> None:
        self._steps[step.name] = ending._asdict()
        for later in self._needed_by[step.name]:
            self._unmet[later.name] -= 1
            if not self._unmet[later.name]:
                self._due.append(later)
