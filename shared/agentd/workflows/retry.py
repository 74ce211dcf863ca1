"""What `retry` carries over: each completed job's result, until something before it runs again."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from agentd.actors.blueprint import Blueprint, KeptResults, Step
from agentd.workflows.children import task_digest

Job = tuple[Blueprint, int | None]  # a job: what its child is asked, and the index of its item


class RetryState:
    def __init__(self, earlier: KeptResults, needed_by: Mapping[str, Sequence[Step]]) -> None:
        self._results, self._nested = dict(earlier.results), dict(earlier.nested)
        self._needed_by = needed_by
        self._stale: set[str] = set()
        self._ran: set[str] = set()
        self._completed: list[tuple[Job, Any]] = []
        self._saved = set(earlier.saved)
        self.workflows: dict[
            str, tuple[Job, Job]
        ] = {}  # by the child's id: its first round, and this

    def find(self, job: Job) -> list[Any]:
        """Its result from an earlier run, in a list, since a result may be None. Else []."""
        results = self._results.get(job[0].name, {})
        return [results[key]] if results and (key := task_digest(*job)) in results else []

    def run_again(self, job: Job) -> Blueprint:
        """The job's child, with what it may keep in turn. Nothing that comes after it is kept."""
        child = job[0]
        due = [] if child.name in self._ran else [child.name]
        self._ran.add(child.name)
        self._saved.discard(child.name)
        while due:
            for later in self._needed_by.get(due.pop(), ()):
                if later.name not in self._stale:
                    self._stale.add(later.name)
                    self._results.pop(later.name, None)
                    self._nested.pop(later.name, None)
                    self._saved.discard(later.name)
                    due.append(later.name)
        nested = self._nested.get(child.name)
        if child.workflow and nested and (kept := nested.get(task_digest(*job))):
            return replace(child, workflow=replace(child.workflow, kept=kept))
        return child

    def completed(self, job: Job, result: Any) -> None:
        self._completed.append((job, result))

    def saved(self, step: str) -> None:
        self._saved.add(step)

    def is_saved(self, step: str) -> bool:
        """A step that was kept whole is not saved again: later steps may have edited its file."""
        return step in self._saved

    def kept(self, below: Mapping[str, KeptResults]) -> KeptResults:
        """For the next retry. `below` is the same for each nested workflow that has more to do."""
        results = {name: dict(found) for name, found in self._results.items()}
        nested = {name: dict(found) for name, found in self._nested.items()}
        for job, result in self._completed:
            results.setdefault(job[0].name, {})[task_digest(*job)] = result
        for child_id, kept in below.items():
            first, job = self.workflows[child_id]
            of_step, isolation = results.get(first[0].name, {}), job[0].settings.isolation
            # An isolated workflow's steps changed only its copy, which counts once it is merged.
            is_merged = isolation == "worktree" and task_digest(*first) in of_step
            of_step.pop(task_digest(*first), None)
            usable = kept if is_merged or not isolation else KeptResults()
            nested.setdefault(job[0].name, {})[task_digest(*job)] = usable
        return KeptResults(results, nested, tuple(sorted(self._saved)))
