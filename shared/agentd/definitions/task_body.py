"""From the body of a task file, and its input, to what the actor is asked."""

import re
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.blueprint import TEMPLATE, Blueprint
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.definitions.parsing.claude_files import is_claude_file, is_skill
from agentd.definitions.parsing.problems import Place
from agentd.definitions.resolve.layers import LoadContext
from agentd.errors import AgentdError
from agentd.placeholders import ARGUMENT, FOLDER, Filled, fill

ARGUMENTS = "$ARGUMENTS"
_CLAUDE_CODE_ONLY = re.compile(r"\$\d\b(?![.,]\d)|\$ARGUMENTS\[|(?<!\S)!`")
_NOT_FILLED = re.compile(r"\$\{(?:CLAUDE_(?!SKILL_DIR\})\w+|ARGUMENTS|\d)[^}\s]*\}?")


def root_task(
    root: Blueprint, body: str, given: str, place: Place, loading: LoadContext
) -> Blueprint:
    if len(body) + len(ARGUMENT.findall(body)) * len(given) > 2 * MAX_BYTES:
        raise AgentdError(f"{place.file}:1: with its input filled in, the task is {TOO_LARGE}.")
    if not is_claude_file(place.file):
        if given and (found := _CLAUDE_CODE_ONLY.search(body)):
            loading.notice(
                f"Only $ARGUMENTS is filled in, not {found[0]}: the file is not under .claude/."
            )
        task = body.replace(ARGUMENTS, given) if ARGUMENTS in body else f"{body}\n\n{given}"
        return replace(root, task=task.rstrip())
    body, folder = _with_its_folder(body, place, loading), loading.folder_of(place.file)
    numbers = {int(a or b) for a, b in ARGUMENT.findall(body) if a or b}
    if given and 1 in numbers and 0 not in numbers:
        loading.notice(f"{place.file} uses $1 and no $0. The first word of the input is $0.")
    filled = _checked(root, body, given, place, loading)
    if filled.commands or filled.files:
        return replace(root, task=body, context={TEMPLATE: {"input": given, "folder": folder}})
    return replace(root, task="".join(map(str, filled.parts)).rstrip())


def step_task(
    child: Blueprint, body: str, place: Place, loading: LoadContext, *, has_items: bool
) -> Blueprint:
    """A step's input is known only when it runs."""
    if is_claude_file(place.file):
        body, folder = _with_its_folder(body, place, loading), loading.folder_of(place.file)
        filled = _checked(child, body, "", place, loading)
        if filled.commands or filled.files or any(map(any, ARGUMENT.findall(body))):
            return replace(child, task=body, context={TEMPLATE: {"folder": folder}})
        body = body.replace(FOLDER, folder)
    if not has_items:
        return replace(child, task=body.replace(ARGUMENTS, "(see the context below)"))
    parts = [child.behavior.prompt, body.replace(ARGUMENTS, "your item")]
    behavior = replace(child.behavior, prompt="\n\n".join(filter(None, parts)))
    return replace(child, task="Follow your instructions for this item.", behavior=behavior)


def _with_its_folder(body: str, place: Place, loading: LoadContext) -> str:
    if not is_skill(place.file):
        return body
    folder, workspace = loading.folder_of(place.file), loading.folder(".")
    if workspace and not Path(folder).is_relative_to(workspace):
        loading.notice(
            f"The skill's folder is outside the workspace. To let bash read it: --mount {folder}"
        )
    return f"This skill's folder, to which its paths are relative: {FOLDER}\n\n{body}"


def _checked(actor: Blueprint, body: str, given: str, place: Place, loading: LoadContext) -> Filled:
    if found := _NOT_FILLED.search(body):
        loading.notice(f"{place.file}: {found[0]} is not filled in.")
    try:
        filled = fill(body, given, loading.folder_of(place.file))
    except ValueError as error:
        place.report(str(error))
        return Filled([body])
    if filled.commands and "bash" not in actor.behavior.tools:
        place.at("allowed-tools").report(
            f"!`{filled.commands[0][:60]}` needs the tool bash, which this file is not granted."
        )
    return filled
