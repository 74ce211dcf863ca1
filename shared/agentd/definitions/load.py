"""From a file and the user's options to a definition, or to every mistake in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentd.actors.blueprint import Blueprint, Definition, Setup
from agentd.actors.functions import FunctionSpec
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.actors.network import hosts_from_option, with_hosts
from agentd.actors.tool_names import mcp_server_of
from agentd.definitions.compiler import Compiler, parse
from agentd.definitions.input_files import read_input_file
from agentd.definitions.parsing.claude_files import is_skill
from agentd.definitions.parsing.problems import Place, Problems
from agentd.definitions.parsing.schema import TaskKeys, WorkflowKeys
from agentd.definitions.parsing.validation import validate
from agentd.definitions.resolve.isolation import check_branch
from agentd.definitions.resolve.layers import Layer, Layers, LoadContext
from agentd.definitions.resolve.settings import resolve_blueprint
from agentd.definitions.script import load_script
from agentd.definitions.sources import Sources
from agentd.definitions.task_body import ARGUMENTS, root_task
from agentd.errors import AgentdError, suggest
from agentd.pricing import known_model
from agentd.text import as_text, parse_json, well_formed
from agentd.tools.host import Host

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Options:
    """What the command line, or a caller of the API, adds to a file."""

    input: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    input_files: Mapping[str, str] = field(default_factory=dict)  # the path for each input
    sample: int | None = None
    model: str | None = None
    cost_limit: float | str | None = None
    workspace: str | None = None  # relative to the host's root
    network: bool | Sequence[str] = False  # hosts are added to the file's own
    mounts: Sequence[str] = ()
    script: Path | list[Any] | None = None
    functions: Sequence[FunctionSpec] = ()  # those that may be named as tools
    keys: Mapping[str, Any] = field(default_factory=dict)  # of a task that has no file
    batch: bool = False
    branch: str | None = None
    is_check: bool = False  # nothing will run, so input may be missing


def load(file: Path, options: Options, host: Host | None, text: str | None = None) -> Definition:
    """With `text`, that is the task, word for word. An AgentdError has a line for each mistake."""
    given, is_literal = well_formed(options.input), text is not None
    problems, loading = Problems(), LoadContext(host, options.sample)
    loading.functions = {spec.name: spec for spec in options.functions}
    try:
        text = loading.sources.read(file) if text is None else well_formed(text)
    except ValueError as error:
        raise AgentdError(f"{file}:1: the file {error}") from None
    if max(len(given.encode()), len(text.encode()), len(as_text(dict(options.inputs)))) > MAX_BYTES:
        raise AgentdError(f"The input is {TOO_LARGE}. Put it in the workspace, and name the file.")
    layer, body = (
        _literal(file, text, options, problems) if is_literal else parse(file, text, problems)
    )
    layer = _overruled(layer, options)
    layers = Layers([layer], [], None, loading)
    name = layer.keys.name or well_formed(
        file.resolve().parent.name if is_skill(file) else file.stem
    )
    if isinstance(layer.keys, WorkflowKeys):
        root = Compiler(loading).workflow(layers, name)
        root = _with_inputs(root, options, layer.place, loading.sources)
        root = replace(root, context={"input": given} if given else {})
    else:
        if options.inputs or options.input_files:
            layer.place.report("--input is for workflows. Give a task its input as TEXT.")
        root = resolve_blueprint(layers, name, "agent")
        if is_literal:
            root = replace(root, task=f"{body}\n\n{given}".rstrip())
        else:
            root = root_task(root, body, given, layer.place, loading)
        if body.strip() and not root.task and not options.is_check:
            layer.place.report(f"the task is only {ARGUMENTS}, and no input was given.")
    _review(loading, root, options)
    script = None
    if options.script is not None:
        script = load_script(options.script, loading.sources, problems)
    problems.raise_any()
    if options.branch is not None:
        check_branch(options.branch, loading, root.settings.workspace)
    default_files = layer.keys.capabilities.files is None
    setup = Setup(
        script=script,
        mounts=tuple(options.mounts),
        guarded=tuple(loading.guarded),
        branch=options.branch,
        default_files=default_files,
        workspace=root.settings.workspace,
        files=root.capabilities.files,
        sources=tuple(loading.sources.digests.items()),
    )
    return Definition(root, setup, (*problems.notices, *loading.notices))


def _literal(file: Path, text: str, options: Options, problems: Problems) -> tuple[Layer, str]:
    """Text may come from anybody, so nothing in it is a key or a placeholder."""
    if not text.strip():
        raise AgentdError("The task is empty. Say what the actor should do.")
    place = Place(file, problems)
    return Layer(validate(TaskKeys, dict(options.keys), place), place), text


def _review(loading: LoadContext, root: Blueprint, options: Options) -> None:
    """What can be seen only once all the files have been read."""
    for name, place in loading.to_approve.items():
        if (server := mcp_server_of(name)) and server not in loading.servers:
            place.report(f'there is no MCP server "{server}". {suggest(server, loading.servers)}')
    if options.sample is not None and not (isinstance(options.sample, int) and options.sample > 0):
        raise AgentdError(f"A sample is a number of items, at least 1, not {options.sample!r}.")
    if options.sample and not loading.has_for_each:
        raise AgentdError("--sample is for workflows with a `for_each`, and this file has none.")
    if options.model and (others := loading.models - {root.settings.model.id}):
        loading.notice(f"Steps that name their own model keep it: {', '.join(sorted(others))}.")


def _overruled(layer: Layer, options: Options) -> Layer:
    problems = Problems()
    capabilities = {"cost_limit": options.cost_limit}
    given = {"model": options.model and well_formed(options.model), "workspace": options.workspace}
    given = {key: value for key, value in given.items() if value is not None}
    capabilities = {key: value for key, value in capabilities.items() if value is not None}
    flags = validate(
        TaskKeys, {**given, "capabilities": capabilities}, Place(Path("options"), problems)
    )
    try:
        problems.raise_any()
    except AgentdError as error:
        raise AgentdError(
            str(error).replace("options:1: ", "--").replace("cost_limit", "cost-limit")
        ) from None
    update: dict[str, Any] = {key: getattr(flags, key) for key in given}
    granted = {key: getattr(flags.capabilities, key) for key in capabilities}
    if options.batch:
        update["batch"] = True
    if options.network:
        own = layer.keys.capabilities.network or False
        granted["network"] = options.network is True or with_hosts(
            own, hosts_from_option(options.network)
        )
    update["capabilities"] = layer.keys.capabilities.model_copy(update=granted)
    if "cost_limit" in granted and layer.keys.capabilities.cost_limit is None:
        update["max_cost_cents"] = None
    if "model" in given and layer.keys.model and known_model(given["model"]):
        update |= {"price": None, "window": None}  # they were those of the file's own model
    return Layer(layer.keys.model_copy(update=update), layer.place)


def _with_inputs(root: Blueprint, options: Options, place: Place, sources: Sources) -> Blueprint:
    assert root.workflow
    inputs = dict(root.workflow.inputs)
    for name in options.inputs.keys() & options.input_files.keys():
        place.at("inputs", name).report(f'the input "{name}" is given twice. Keep one.')
    files = {
        n: read_input_file(Path(p).expanduser(), sources) for n, p in options.input_files.items()
    }
    for name, value in {**options.inputs, **files}.items():
        if name not in inputs:
            place.at("inputs").report(f'there is no input "{name}". {suggest(name, inputs)}')
            continue
        try:
            is_typed = isinstance(value, str) and name not in files
            inputs[name] = _like(inputs[name], well_formed(value)) if is_typed else value
        except (ValueError, RecursionError):
            example = as_text(inputs[name])[:60]
            place.at("inputs", name).report(f'the input "{name}" takes a value like {example}.')
    for name in (n for n, value in inputs.items() if value is None and not options.is_check):
        place.at("inputs", name).report(
            f'the input "{name}" is required. Pass --input {name}=VALUE, or --input-file.'
        )
    return replace(root, workflow=replace(root.workflow, inputs=inputs))


def _like(default: Any, text: str) -> Any:
    """The text as a value of the default's type."""
    if default is None or isinstance(default, str):
        return text
    value = _BOOLEANS.get(text.lower()) if isinstance(default, bool) else parse_json(text)
    if type(value) is not type(default) and (type(default), type(value)) != (float, int):
        raise ValueError(text)
    return value


def parse_input_files(pairs: list[str]) -> dict[str, str]:
    return parse_inputs(pairs, "--input-file takes NAME=PATH")


def parse_inputs(pairs: list[str], usage: str = "--input takes NAME=VALUE") -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise AgentdError(f'{usage}, not "{pair}".')
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}
