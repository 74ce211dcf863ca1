"""What a workflow's step asks of one child: its task, its context and its variables."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from agentd.actors.blueprint import TEMPLATE, Blueprint, Step
from agentd.text import as_text, digest
from agentd.workflows.expressions import mentions, render, render_text

_WORTH_SAYING_ONCE = 200  # characters


def without_the_items(step: Step, context: dict[str, Any], items: list[Any]) -> dict[str, Any]:
    """Each child gets its own item, and not the whole list that it came from as well."""
    kept = {}
    for name, value in context.items():
        if not mentions(step.for_each, "steps", name):
            kept[name] = value
        elif isinstance(value, dict) and (rest := {k: v for k, v in value.items() if v != items}):
            kept[name] = rest
    return kept


def child_for(step: Step, scope: Mapping[str, Any], context: dict[str, Any]) -> Blueprint:
    child = step.child
    env = {name: render_text(text, scope) for name, text in step.env.items()}
    values = render(step.values, scope)
    if child.workflow:
        steps = (
            tuple(_with_env(inner, step.env, env) for inner in child.workflow.steps)
            if env
            else None
        )
        workflow = replace(child.workflow, inputs=child.workflow.inputs | values)
        return replace(
            child, workflow=replace(workflow, steps=steps or workflow.steps), context=context
        )
    settings = replace(child.settings, env=child.settings.env | env) if env else child.settings
    if child.kind == "shell":
        return replace(
            child, settings=settings, context={k: scope[k] for k in scope.keys() & {"item"}}
        )
    task = child.task if step.prompt is None else render_text(step.prompt, scope)
    said = {
        k
        for k, v in context.items()
        if isinstance(v, str) and len(v) > _WORTH_SAYING_ONCE and v in task
    }
    context = {name: value for name, value in context.items() if name not in said}
    if template := child.context.get(TEMPLATE):
        context[TEMPLATE] = template | {"input": _input_of(scope, context, values)}
    return replace(child, settings=settings, task=task, context=context | values)


def _input_of(
    scope: Mapping[str, Any], context: dict[str, Any], values: dict[str, Any]
) -> str | list[str]:
    """For a Claude Code file's placeholders: the item, else `with`, else the command's input.

    An item or a value is one word, also if it has spaces, as a file's name may.
    """
    words = [scope["item"]] if "item" in scope else list(values.values())
    return [as_text(word) for word in words] or str(context.get("input", ""))


def _with_env(step: Step, written: dict[str, str], values: dict[str, str]) -> Step:
    """Passes a nested workflow's variables on to its steps, except where they set their own."""
    child = step.child
    passed = {k: v for k, v in values.items() if child.settings.env.get(k) == written[k]}
    workflow = child.workflow
    if workflow:
        workflow = replace(
            workflow, steps=tuple(_with_env(s, written, passed) for s in workflow.steps)
        )
    settings = replace(child.settings, env=child.settings.env | passed)
    env = {name: text for name, text in step.env.items() if name not in passed}
    return replace(step, env=env, child=replace(child, settings=settings, workflow=workflow))


def task_digest(child: Blueprint, index: int | None) -> str:
    """The same for two jobs only if the result of one can stand for the other's."""
    inputs = child.workflow.inputs if child.workflow else None
    asked = (child.name, index, child.task, child.context, child.settings.env, inputs)
    return digest(msgspec.json.encode(asked, order="sorted"))
