"""Resolving whether an actor of a file has a private copy, and what checks its merge."""

from msgspec.structs import replace

from agentd.actors.blueprint import OPENING, Kind, Settings
from agentd.changes.copies.user_repository import UserRepository
from agentd.definitions.parsing.schema import WorkflowKeys
from agentd.definitions.resolve.layers import Layers, LoadContext
from agentd.git import Git


def with_isolation(settings: Settings, layers: Layers, kind: Kind) -> Settings:
    """A workflow file's keys are defaults for its steps. A step's own isolate all that it runs."""
    of_the_step = [layer for layer in layers.own if not isinstance(layer.keys, WorkflowKeys)]
    of_workflows = [layer for layer in layers.all if isinstance(layer.keys, WorkflowKeys)]
    applying = of_the_step if kind == "workflow" else of_the_step + of_workflows
    isolation, _ = layers.first("isolation", applying)
    verify, place = layers.first("verify", applying)
    if layers.first("verify", of_the_step)[0] is not None:
        if isolation == "scratch":
            place.report("verify checks a merge, and `isolation: scratch` merges nothing.")
        isolation = "worktree"
    if verify is not None and not verify.strip():
        place.report("verify: it is empty.")
    if OPENING in (verify or ""):
        place.report("verify: an expression is not allowed here. Put the value in `env`.")
    host = layers.loading.host
    has_no_sandbox = host and (host.unsandboxed or host.sandbox_problem)
    runs_commands = verify or (isolation and kind == "shell")
    if has_no_sandbox and runs_commands and settings.toolchain == "base":
        place.report("commands in a private copy need the sandbox, which is not in use here.")
    return replace(settings, isolation=isolation, verify=verify)


def check_branch(name: str, loading: LoadContext, workspace: str) -> None:
    """Where this machine does not see the workspace, a worker checks before the first call."""
    if (folder := loading.folder(workspace)) and folder.is_dir():
        UserRepository(Git.outside(str(folder))).check_new_branch(name)
