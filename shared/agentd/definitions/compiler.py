"""Compiling a task or workflow file, and all the files that it names, into one blueprint."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentd.actors.blueprint import OPENING, Blueprint, Step, Workflow
from agentd.actors.grants import Access, access, normal_path
from agentd.actors.limits import MAX_ACTORS, MAX_BYTES, MAX_NESTING
from agentd.changes.snapshot import LARGEST_FILE
from agentd.definitions.input_files import WORKBOOKS
from agentd.definitions.parsing.front_matter import split_task
from agentd.definitions.parsing.problems import BadLine, Place, Problems
from agentd.definitions.parsing.schema import StepKeys, WorkflowKeys
from agentd.definitions.parsing.validation import validate
from agentd.definitions.parsing.yaml_reader import parse_yaml
from agentd.definitions.resolve.layers import Layer, Layers, LoadContext
from agentd.definitions.resolve.settings import resolve_blueprint
from agentd.definitions.step_checks import StepInFile, check_steps
from agentd.definitions.task_body import step_task
from agentd.errors import suggest
from agentd.tools.documents.plain_text import is_utf8

_DECLARATION = {"description", "required", "default", "type"}  # as other tools declare inputs
_MOST_TEXT = 16 * MAX_BYTES  # of all steps, counting a file once for each step that runs it


def is_workflow(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml", ".json")


def parse(file: Path, text: str, problems: Problems) -> tuple[Layer, str]:
    """The file's keys, and the body of a task."""
    place = Place(file, problems)
    if not is_workflow(file):
        keys, body = split_task(text, place)
        return Layer(keys, place), body
    try:
        given = parse_yaml(text, place)
    except BadLine as error:
        place.report(error.message, error.line)
        return Layer(WorkflowKeys.model_construct(), place), ""
    workflow = validate(WorkflowKeys, {} if given is None else given, place)
    if not workflow.steps:
        place.at("steps").report("a workflow needs `steps`: a list with at least one step.")
    for name, default in workflow.inputs.items():
        if isinstance(default, dict) and default and default.keys() <= _DECLARATION:
            place.at("inputs", name).report(
                f"write `{name}: DEFAULT`, or `{name}: null` to require it."
            )
    return Layer(workflow, place), ""


class Compiler:
    def __init__(self, loading: LoadContext) -> None:
        self._loading = loading
        self._files: dict[Path, tuple[Layer, str]] = {}
        self._steps = self._text = 0

    def workflow(self, layers: Layers, name: str, within: tuple[Path, ...] = ()) -> Blueprint:
        """The last of `layers.own` is the workflow's file."""
        file, root = layers.own[-1], resolve_blueprint(layers, name, "workflow")
        assert isinstance(file.keys, WorkflowKeys)
        within = (*within, file.place.file.resolve())
        written: list[StepInFile] = []
        for index, given in enumerate(file.keys.steps):
            place = file.place.at("steps", index)
            self._steps += 1
            if self._steps >= MAX_ACTORS or self._text > _MOST_TEXT:
                place.report(f"a run is limited to {MAX_ACTORS:,} steps and 64 MB of their text.")
                place.problems.raise_any()
            keys = validate(StepKeys, given, place)
            if isinstance(given, dict):
                _check_shape(keys, given, place)
            if keys.save is not None:
                _check_save(keys.save, root, place.at("save"), self._loading)
            self._loading.has_for_each |= keys.for_each is not None
            own = Layers([Layer(keys, place)], layers.all, root, self._loading)
            before = (written[-1].step.name,) if written else ()
            written.append(StepInFile(self._step(keys, own, file, index, before, within), place))
        steps = check_steps(written, set(file.keys.inputs))
        task = f"Follow {file.place.file.name}."
        return replace(
            root, task=task, workflow=Workflow(steps, file.keys.inputs, sample=self._loading.sample)
        )

    def _step(
        self,
        keys: StepKeys,
        layers: Layers,
        file: Layer,
        index: int,
        before: tuple[str, ...],
        within: tuple[Path, ...],
    ) -> Step:
        name = keys.name or f"step-{index + 1}"
        own: dict[str, str] = {}
        if keys.run:
            child = self._from_file(keys, layers, name, within)
            if task_file := self._files.get(layers.own[0].place.beside(keys.run)):
                own = task_file[0].keys.env
        else:
            child = resolve_blueprint(layers, name, "shell" if keys.shell else "agent")
            child = replace(child, task=keys.shell or "")
        self._text += len(child.task) + len(child.behavior.prompt)
        # Those that this file writes, or a task's file does: others belong to another scope.
        written = file.keys.env | (own if not child.workflow else {}) | keys.env
        env = {k: v for k, v in written.items() if OPENING in v and child.settings.env[k] == v}
        return Step(
            name=name,
            child=child,
            needs=before if keys.needs is None else tuple(dict.fromkeys(keys.needs)),
            prompt=keys.prompt,
            env=env,
            values=keys.values,
            for_each=keys.for_each,
            max_parallel=_max_parallel(keys, child),
            condition=keys.condition,
            until=keys.until,
            max_rounds=keys.max_rounds,
            retries=keys.retries,
            on_failure=keys.on_failure,
            save=keys.save,
        )

    def _from_file(
        self, keys: StepKeys, layers: Layers, name: str, within: tuple[Path, ...]
    ) -> Blueprint:
        place = layers.own[0].place.at("run")
        file = place.beside(str(keys.run))
        try:
            if file not in self._files:
                self._files[file] = parse(file, self._loading.sources.read(file), place.problems)
            if file.resolve() in within:
                raise ValueError("would run itself for ever.")
            if is_workflow(file) and len(within) >= MAX_NESTING:
                raise ValueError(f"is nested more than {MAX_NESTING} workflows deep.")
        except ValueError as error:
            advice = (
                " For a command, use `shell`." if " " in str(keys.run) and not file.exists() else ""
            )
            place.report(f"{file} {error}{advice}")
            return resolve_blueprint(layers, name, "agent")
        layer, body = self._files[file]
        layers = Layers([*layers.own, layer], layers.defaults, layers.parent, layers.loading)
        if isinstance(layer.keys, WorkflowKeys):
            _check_inputs(layer.keys.inputs, keys.values, layers.own[0].place.at("with"))
            return self.workflow(layers, name, within)
        child = resolve_blueprint(layers, name, "agent")
        if OPENING in body:
            layers.loading.notice(f"{file} is given word for word. Pass values to it under `with`.")
        return step_task(
            child, body, layer.place, layers.loading, has_items=keys.for_each is not None
        )


def _check_shape(keys: StepKeys, given: dict[str, Any], place: Place) -> None:
    written = {key.lower() for key in given}
    if "name" not in written:
        place.report("this step needs a `name`.")
    actions = [action for action in ("run", "prompt", "shell") if action in written]
    if len(actions) != 1:
        place.report("a step has exactly one of `run`, `prompt` and `shell`.")
    for action in actions:
        text = getattr(keys, action)
        if text is not None and not text.strip():
            place.at(action).report(f"{action}: it is empty.")
        if action != "prompt" and OPENING in (text or ""):
            advice = ' Put the value in `env`, and use it as "$NAME".' if action == "shell" else ""
            place.at(action).report(f"{action}: an expression is not allowed here.{advice}")
    for key, partner in (("max_parallel", "for_each"), ("max_rounds", "until")):
        if key in keys.model_fields_set and not {partner, partner.replace("_", "-")} & written:
            place.at(key).report(f"{key} means nothing without {partner}.")


def _check_save(path: str, workflow: Blueprint, place: Place, loading: LoadContext) -> None:
    """Before anything is spent. A path with an expression can be judged only when it is written."""
    if OPENING in path:
        return
    try:
        normal = normal_path(path)
    except ValueError as error:
        place.report(f"save: {error}")
        return
    folder = loading.folder(workflow.settings.workspace)
    if normal == "." or path.endswith(("/", "*")) or (folder and (folder / normal).is_dir()):
        place.report(f'save: "{path}" is a folder. Name a file.')
    elif access(workflow.capabilities.files, normal) < Access.WRITE:
        place.report(f'save: "{path}" is not writable under the workflow\'s capabilities.files.')
    elif path.lower().endswith(WORKBOOKS):
        place.report(f'save: "{path}" would not be a workbook. End its name in .csv.')
    elif folder and (problem := _why_not_replaceable(folder / normal)):
        place.report(f'save: "{path}" {problem}. Move it away first.')


def _why_not_replaceable(file: Path) -> str | None:
    try:
        if not file.is_file():
            return None
        if file.stat().st_size > LARGEST_FILE:
            return "is too large for `undo` to bring back"
        return None if is_utf8(file.read_bytes()) else "is not UTF-8 text, so it is not replaced"
    except OSError as error:
        return f"cannot be read ({error.strerror})"


def _check_inputs(declared: dict[str, Any], given: dict[str, Any], place: Place) -> None:
    for name in given.keys() - declared.keys():
        place.report(f'that workflow has no input "{name}". {suggest(name, declared)}')
    for name, default in declared.items():
        if default is None and name not in given:
            place.report(f'that workflow needs the input "{name}". Give it under `with`.')


def _max_parallel(keys: StepKeys, child: Blueprint) -> int:
    """Batched calls hold no worker, and the more of them are ready, the fewer batches they take."""
    is_batched = child.settings.batch and child.calls_a_model()
    return (
        MAX_ACTORS
        if is_batched and "max_parallel" not in keys.model_fields_set
        else keys.max_parallel
    )
