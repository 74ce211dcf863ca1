"""Checking how a workflow's steps fit together: their names, their needs and their expressions."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec.structs import replace

from agentd.actors.blueprint import OPENING, Step
from agentd.definitions.parsing.problems import Place
from agentd.errors import suggest

_STATUSES = ("completed", "failed", "cancelled", "skipped")


@dataclass(frozen=True)
class StepInFile:
    step: Step
    place: Place


def check_steps(written: list[StepInFile], inputs: set[str]) -> tuple[Step, ...]:
    ancestors = _check_graph(written)
    bits = {entry.step.name: 1 << index for index, entry in enumerate(written)}
    texts = {entry.step.name for entry in written if _gives_text(entry.step)}
    steps = []
    for entry in written:
        step = replace(
            entry.step,
            condition=_expression(entry.step.condition),
            until=_expression(entry.step.until),
        )
        if isinstance(step.for_each, str):
            step = replace(step, for_each=_expression(step.for_each))
        uses = {"prompt": step.prompt, "with": step.values, "env": step.env}
        uses |= {"for_each": step.for_each, "if": step.condition, "until": step.until}
        uses |= {"save": step.save}
        for key, value in uses.items():
            if value and OPENING in str(value):
                waited = ancestors.get(step.name, -1) | (bits[step.name] if key == "until" else 0)
                has_item = step.for_each is not None and key not in ("for_each", "save")
                scope = _Scope(inputs, bits, waited, has_item, texts)
                _check_expressions(key, value, scope, entry.place.at(key))
        steps.append(step)
    return tuple(steps)


def _gives_text(step: Step) -> bool:
    return (
        step.for_each is None and not step.child.workflow and not step.child.settings.output_schema
    )


def _expression(text: str | None) -> str | None:
    """`if`, `until` and `for_each` are expressions with or without their braces."""
    if text is None or OPENING in text:
        return text and text.strip()
    return f"{OPENING} {text.lower() if text.lower() in ('true', 'false') else text} }}}}"


def _check_graph(written: list[StepInFile]) -> dict[str, int]:
    """For each step, a bit for every step that it waits for, directly or not."""
    index: dict[str, int] = {}
    for position, entry in enumerate(written):
        if entry.step.name in index:
            entry.place.at("name").report(f'two steps are named "{entry.step.name}". Rename one.')
        index[entry.step.name] = position
    needs: dict[str, list[str]] = {}
    for entry in written:
        for need in (need for need in entry.step.needs if need not in index):
            entry.place.at("needs").report(f'there is no step "{need}". {suggest(need, index)}')
        needs.setdefault(entry.step.name, [need for need in entry.step.needs if need in index])
    ancestors: dict[str, int] = {}
    try:
        for name in TopologicalSorter(needs).static_order():
            ancestors[name] = 0
            for need in needs[name]:
                ancestors[name] |= ancestors[need] | 1 << index[need]
    except CycleError as error:
        cycle = error.args[1][::-1]
        written[index[cycle[0]]].place.at("needs").report(
            f"these steps wait for each other in a cycle: {' → '.join(cycle)}."
            " A step with no `needs` waits for the one before it."
        )
    return ancestors


@dataclass(frozen=True)
class _Scope:
    inputs: set[str]
    bits: dict[str, int]  # one for each step, so that a set of steps is one number
    waited: int  # the steps that this one waits for, directly or not
    has_item: bool
    texts: set[str]  # the steps whose result is always text


def _check_expressions(key: str, value: Any, scope: _Scope, place: Place) -> None:
    from agentd.workflows import expressions  # Jinja is slow to import

    try:
        found = list(expressions.expressions_in(value))
    except expressions.ExpressionError as error:
        place.report(f"{key}: {error}")
        return
    if key in ("if", "until") and len(expressions.parse(value)) > 1:
        place.report(f"{key}: put the whole condition inside one ${{{{ }}}}.")
    for reference in sorted({r for expression in found for r in expression.references}):
        if problem := _reference_problem(reference, scope):
            place.report(f"{key}: {problem}")
    for reference, constant in (c for expression in found for c in expression.comparisons):
        is_text = isinstance(constant, str | None)
        match reference:
            case ("steps", _, "status") if constant not in _STATUSES:
                place.report(f"{key}: a status is one of {', '.join(_STATUSES)}.")
            case ("steps", name, "result") if name in scope.texts and not is_text:
                place.report(
                    f'{key}: the result of "{name}" is text. Compare it with text, or add `| int`.'
                )


def _reference_problem(reference: tuple[str, ...], scope: _Scope) -> str | None:
    match reference:
        case ("item", *_):
            return (
                None
                if scope.has_item
                else "there is an `item` only under for_each, and not in `save`."
            )
        case ("inputs", name, *_) if name not in scope.inputs:
            return f'there is no input "{name}". {suggest(name, scope.inputs)}'
        case ("steps", name, *_) if name not in scope.bits:
            return f'there is no step "{name}". {suggest(name, scope.bits)}'
        case ("steps", name, *_) if not scope.waited & scope.bits[name]:
            return f'this step does not wait for "{name}". Add it to `needs`.'
        case ("steps", _, field, *_) if field not in ("result", "status", "reason"):
            return f'a step has no "{field}". {suggest(field, ["result", "status", "reason"])}'
        case ("steps",):
            return "name the step, as in steps.NAME.result."
        case ("inputs" | "steps", *_):
            return None
    return f'"{reference[0]}" is unknown. An expression sees inputs, steps and item.'
