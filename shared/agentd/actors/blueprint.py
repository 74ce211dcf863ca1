"""Everything that an actor, or a run, is made from."""

from typing import Any, Literal

from msgspec import Struct, field

from agentd.actors.capabilities import Capabilities
from agentd.actors.functions import FunctionSpec
from agentd.actors.grants import WHOLE_WORKSPACE, Grants
from agentd.actors.money import Price

OPENING = "${{"  # of an expression in a step
Isolation = Literal["worktree", "scratch"]
DEFAULT_MAX_TOKENS = 32_000
# In a task's context, this key marks a task whose placeholders a worker has yet to fill in.
TEMPLATE = "agentd:template"
Kind = Literal["agent", "workflow", "shell", "program"]


class Behavior(Struct, frozen=True):
    prompt: str = ""
    tools: tuple[str, ...] = ()
    context: Any = ""


class Model(Struct, frozen=True):
    id: str
    price: Price
    window: int


class McpServer(Struct, frozen=True, omit_defaults=True):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    sse: bool = False  # `url` speaks the older transport, not streamable HTTP


class Settings(Struct, frozen=True, omit_defaults=True):
    """How an actor works. Children inherit all but `timeout`, `output_schema` and `isolation`."""

    model: Model
    effort: str | None = None
    max_tokens: int = DEFAULT_MAX_TOKENS
    max_iterations: int = 200
    batch: bool = False
    timeout: float | None = None
    output_schema: dict[str, Any] | None = None
    workspace: str = "."
    project_instructions: bool = True
    toolchain: str = "base"
    chose_network: bool = False  # it or an ancestor did not take the root's, so `resume` adds none
    isolation: Isolation | None = None
    verify: str | None = None  # the command that a merge has to pass
    env: dict[str, str] = {}
    approve: tuple[str, ...] = ()
    # A command that matches a pattern in each of these lists needs no approval.
    allowed_commands: tuple[tuple[str, ...], ...] = ()
    withheld: tuple[str, ...] = ()  # MCP tools taken out of a grant for their whole server
    mcp_servers: dict[str, McpServer] = {}
    functions: tuple[FunctionSpec, ...] = ()


class Step(Struct, frozen=True, omit_defaults=True):
    """One step of a workflow. Its text fields may hold expressions."""

    name: str
    child: "Blueprint"
    needs: tuple[str, ...] = ()
    prompt: str | None = None
    env: dict[str, str] = {}
    values: dict[str, Any] = {}  # `with`
    for_each: Any = None
    max_parallel: int = 50
    condition: str | None = None  # `if`
    until: str | None = None
    max_rounds: int = 5
    retries: int = 0
    on_failure: Literal["stop", "continue"] = "stop"
    save: str | None = None  # the path that its result is written to


class KeptResults(Struct, frozen=True, omit_defaults=True):
    """What `retry` carries over from an earlier run, by step and by the digest of each job."""

    results: dict[str, dict[str, Any]] = {}
    nested: dict[str, dict[str, "KeptResults"]] = {}
    saved: tuple[str, ...] = ()  # the steps whose `save` has been written


class Workflow(Struct, frozen=True, omit_defaults=True, tag="program"):
    """What a workflow's root follows in place of a model. It is the first record of its history."""

    steps: tuple[Step, ...]
    inputs: dict[str, Any] = {}
    kept: KeptResults = KeptResults()
    sample: int | None = None  # only so many items of each `for_each` run


class History(Struct, frozen=True):
    """That of a finished agent, for the actor that continues it."""

    records: tuple[str, ...]  # as JSON
    start: int  # the first that still matters


class Blueprint(Struct, frozen=True, omit_defaults=True):
    name: str
    capabilities: Capabilities
    settings: Settings
    behavior: Behavior = Behavior()
    kind: Kind = "agent"
    task: str = ""  # for a shell step, the command
    context: dict[str, Any] = {}
    workflow: Workflow | None = field(default=None, name="program")
    item_count: int | None = None  # under `for_each`: how many items its step has
    history: History | None = None

    def calls_a_model(self) -> bool:
        steps = self.workflow.steps if self.workflow else ()
        return self.kind in ("agent", "program") or any(
            step.child.calls_a_model() for step in steps
        )


class ScriptedReply(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    delay: float = 0.0


class ScriptPart(Struct, frozen=True):
    """What a scripted model says, call by call, for actors whose name or task contains `when`."""

    when: str
    replies: tuple[ScriptedReply, ...]


class Setup(Struct, frozen=True, omit_defaults=True):
    """What all the actors of one run share."""

    script: tuple[ScriptPart, ...] | None = None
    mounts: tuple[str, ...] = ()
    guarded: tuple[str, ...] = ()  # files of MCP commands and --app, from the workspace root
    data: str = "null"  # JSON that was given to `submit`, for the run's functions
    branch: str | None = None  # on which the run's changes are committed
    earlier_run: str | None = None  # the one that this retries or continues
    default_files: bool = False  # nobody chose the root's `files`
    workspace: str = "."  # the root's workspace and files, which bound those of every actor
    files: Grants = WHOLE_WORKSPACE
    sources: tuple[tuple[str, str], ...] = ()  # the path and digest of each file it was made from


class Definition(Struct, frozen=True):
    """A checked file, ready to run."""

    root: Blueprint
    setup: Setup
    notices: tuple[str, ...] = ()
    recording: dict[str, str] = {}  # of the earlier run that it reuses, as in store/recording.py

    def uses_the_api(self) -> bool:
        return self.setup.script is None and self.root.calls_a_model()
