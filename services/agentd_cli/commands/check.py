"""The command `check`."""

import json
from collections.abc import Iterator
from pathlib import Path

from agentd.actors.blueprint import Blueprint, Step
from agentd.actors.money import usd
from agentd.actors.network import describe_network
from agentd.definitions.load import Options, load, parse_input_files, parse_inputs
from agentd.definitions.parsing.schema import workflow_schema
from agentd.text import as_text, one_line
from agentd.tools.toolbox import this_host
from agentd_cli.app import App
from agentd_cli.output import emit, tell


def print_schema() -> None:
    emit(json.dumps(workflow_schema(), indent=2))


def check(
    file: Path, inputs: list[str], input_files: list[str], app: App, *, unsandboxed: bool
) -> None:
    host = this_host(Path.cwd().resolve(), unsandboxed=unsandboxed, embedded=True)
    files = parse_input_files(input_files)
    functions = [function.spec for function in app.functions]
    options = Options(
        inputs=parse_inputs(inputs), input_files=files, functions=functions, is_check=True
    )
    definition = load(file, options, host)
    for notice in definition.notices:
        tell(notice)
    root = definition.root
    emit("\n".join([one_line(f"{root.name}: {root.kind}"), *_indent(_plan(root))]))


def _indent(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _plan(actor: Blueprint) -> Iterator[str]:
    settings, granted = actor.settings, actor.capabilities
    if actor.kind == "agent":
        effort = f", effort {settings.effort}" if settings.effort else ""
        batch = ", in batches" if settings.batch else ""
        yield one_line(
            f"model: {settings.model.id}, max_tokens {settings.max_tokens}{effort}{batch}"
        )
        yield one_line(f"tools: {', '.join(actor.behavior.tools) or 'none'}")
    elif actor.kind == "shell":
        yield f"command: {one_line(actor.task)}"
    if limits := list(_limits(actor)):
        yield f"limits: {', '.join(limits)}"
    files = ", ".join(f"{grant.path} ({grant.mode})" for grant in granted.files) or "none"
    where = "" if settings.workspace == "." else f" in {settings.workspace}"
    network = f"; network: {describe_network(granted.network)}" if granted.network else ""
    yield one_line(f"files{where}: {files}{network}")
    if settings.isolation:
        yield f"isolation: {settings.isolation}"
    if settings.isolation == "worktree" and settings.verify:
        yield one_line(f"verify: {settings.verify}")
    if settings.approve:
        yield one_line(f"approve: {', '.join(settings.approve)}")
    for patterns in settings.allowed_commands:
        yield one_line(f"commands that need no approval: {', '.join(patterns)}")
    if settings.toolchain != "base":
        yield f"toolchain: {settings.toolchain}"
    if actor.workflow:
        for name, default in actor.workflow.inputs.items():
            yield one_line(
                f"input {name}: {'required' if default is None else as_text(default)[:60]}"
            )
        for step in actor.workflow.steps:
            after = f"← {', '.join(step.needs)}" if step.needs else "(starts at once)"
            yield one_line(f"▸ {step.name} {after}")
            yield from _indent(_control(step))
            yield from _indent(_plan(step.child))


def _limits(actor: Blueprint) -> Iterator[str]:
    settings, granted = actor.settings, actor.capabilities
    if granted.cost_limit is not None:
        yield f"cost {usd(granted.cost_limit)}"
    if settings.timeout:
        yield f"timeout {settings.timeout:g} s"
    if actor.kind == "agent":
        yield f"{settings.max_iterations} calls"
    if actor.kind == "agent" and "create" in granted.tools:
        yield f"{granted.create_limit} children, {granted.depth_limit} deep"


def _control(step: Step) -> Iterator[str]:
    if step.condition:
        yield one_line(f"if: {step.condition}")
    if step.for_each is not None:
        yield one_line(f"for_each: {as_text(step.for_each)[:60]}, {step.max_parallel} at once")
    if step.until:
        yield one_line(f"until: {step.until}, at most {step.max_rounds} rounds")
    if step.save:
        yield one_line(f"save: {step.save}")
    if step.retries or step.on_failure != "stop":
        yield f"on failure: {step.retries} retries, then {step.on_failure}"
