"""The keys of task and workflow files. The JSON Schema for editors is made from these."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from agentd.actors.grants import Mode, normal_path
from agentd.actors.network import Network, normal_hosts
from agentd.definitions.parsing.problems import key_form
from agentd.quantities import parse_dollars, parse_seconds


def _listed(value: Any) -> Any:
    """A list, or one string with commas."""
    if not isinstance(value, str):
        return value
    return [part.strip() for part in re.findall(r"(?:[^,(]|\([^)]*\)?)+", value) if part.strip()]


def _cents(value: Any) -> float:
    return parse_dollars(f"{value}c" if re.fullmatch(r"[\d.,_ ]+", str(value)) else value)


def _whole(value: Any) -> Any:
    grouped = isinstance(value, str) and re.fullmatch(r"\d{1,3}([, ]\d{3})+", value)
    return re.sub("[, ]", "", value) if grouped else value


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f'"{name}" cannot name a variable. Use letters, digits and _.')
    return name


def _mode(mode: str) -> str:
    """Only `plan` restricts, so it is the one that must not be lost to a typo."""
    if mode.lower() != "plan" and get_close_matches(mode.lower(), ["plan"], cutoff=0.6):
        raise ValueError(f'"{mode}" is no mode. Did you mean "plan"?')
    return mode.lower()


def _network(value: Any) -> Network:
    """A word with no dot is a mistyped true or false, and not a host."""
    if isinstance(value, list):
        return normal_hosts(map(str, value))
    if isinstance(value, str) and "." in value:
        return normal_hosts([value])
    return TypeAdapter(bool).validate_python(value)


def _folded(value: Any) -> Any:
    return re.sub("[ _]", "-", value.strip().lower()) if isinstance(value, str) else value


_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
_LIST = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": ["string", "number"]}}]}
Text = Annotated[str, _SCALAR]
Names = Annotated[list[str], BeforeValidator(_listed), WithJsonSchema(_LIST)]
Dollars = Annotated[float, BeforeValidator(parse_dollars), _SCALAR]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(parse_seconds), _SCALAR]
Count = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_whole)]
Positive = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_whole)]
Path = Annotated[str, AfterValidator(normal_path)]
Variables = dict[Annotated[str, AfterValidator(_variable)], Text]
Folded = BeforeValidator(_folded)
DESCRIPTIVE = (
    *("title", "description", "tags", "color", "argument-hint"),
    *("license", "version", "author", "metadata", "disable-model-invocation", "user-invocable"),
)


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def spellings(cls) -> dict[str, str]:
        """Each key that a file may use, and the first spelling of that key."""
        spellings: dict[str, str] = {}
        for name, field in cls.model_fields.items():
            alias = field.validation_alias
            written = alias.choices if isinstance(alias, AliasChoices) else [alias or name]
            spellings |= {str(spelling): str(written[0]) for spelling in written}
        return spellings

    @model_validator(mode="before")
    @classmethod
    def _in_any_letter_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        spellings = cls.spellings()
        by_form = {key_form(spelling): spelling for spelling in spellings}
        spelt = {k if k in spellings else by_form.get(key_form(k), k): k for k in given}
        meant = [spellings.get(by_form.get(key_form(key), ""), key) for key in given]
        if twice := [
            key for key, meaning in zip(given, meant, strict=True) if meant.count(meaning) > 1
        ]:
            raise ValueError(f'"{twice[0]}" and "{twice[1]}" are the same key. Keep one.')
        return {key: given[written] for key, written in spelt.items()}

    @field_validator("*", mode="before")
    @classmethod
    def _never_empty(cls, value: Any, info: Any) -> Any:
        if value is None and info.field_name.replace("_", "-") not in DESCRIPTIVE:
            raise ValueError("has no value. Give one, or remove the key.")
        return value


class GrantKeys(Keys):
    path: Path
    mode: Annotated[Mode, Folded]


class CapabilityKeys(Keys):
    tools: Names | None = None
    cost_limit: Dollars | None = None
    files: list[GrantKeys] | None = None
    network: (
        Annotated[Network, PlainValidator(_network, json_schema_input_type=bool | list[str] | str)]
        | None
    ) = None
    create_limit: Count | None = None
    depth_limit: Count | None = None


class PriceKeys(Keys):
    input: Dollars
    output: Dollars


class ServerKeys(Keys):
    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: Text | None = None
    args: list[Text] = []
    env: Variables = {}
    url: str | None = None
    headers: dict[str, Text] = {}

    @model_validator(mode="after")
    def _one_transport(self) -> "ServerKeys":
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url.")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError("type stdio goes with command, and the other types with url.")
        if (self.url and (self.args or self.env)) or (self.command and self.headers):
            raise ValueError("args and env go with command, and headers with url.")
        return self


class TaskKeys(Keys):
    model: Text | None = None
    effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"], Folded] | None = None
    max_tokens: Positive | None = None
    batch: bool | None = None
    system_prompt: Text | None = None
    tools: Names | None = None
    allowed_tools: Names | None = Field(None, validation_alias="allowed-tools")
    disallowed_tools: Names = Field([], validation_alias="disallowedTools")
    permission_mode: Annotated[str, AfterValidator(_mode)] | None = Field(
        None, validation_alias="permissionMode"
    )
    capabilities: CapabilityKeys = Field(default_factory=CapabilityKeys.model_construct)
    max_cost_cents: Annotated[float, BeforeValidator(_cents), _SCALAR] | None = None
    max_iterations: Positive | None = Field(
        None, validation_alias=AliasChoices("max_iterations", "maxTurns")
    )
    timeout: Seconds | None = None
    output_schema: dict[str, Any] | None = None
    workspace: Path | None = None
    project_instructions: bool | None = None
    isolation: Annotated[Literal["worktree", "scratch"], Folded] | None = None
    verify: Text | None = None
    toolchain: Annotated[str, Field(pattern=r"^[\w.+-]+$")] | None = None
    env: Variables = {}
    approve: Names = []
    mcp_servers: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9]+([-_][A-Za-z0-9]+)*$")], ServerKeys
    ] = {}
    price: PriceKeys | None = None
    window: Annotated[int, Field(ge=1000, le=10**9), BeforeValidator(_whole)] | None = None
    provider: Annotated[Literal["anthropic"], Folded] | None = None
    name: Text | None = None
    title: Any = None
    description: Any = None
    tags: Any = None
    color: Any = None
    license: Any = None
    version: Any = None
    author: Any = None
    metadata: Any = None
    argument_hint: Any = Field(None, validation_alias="argument-hint")
    # These say only who may start a file in Claude Code.
    disable_model_invocation: Any = Field(None, validation_alias="disable-model-invocation")
    user_invocable: Any = Field(None, validation_alias="user-invocable")

    @model_validator(mode="after")
    def _one_list_of_tools(self) -> "TaskKeys":
        if self.tools is not None and self.allowed_tools is not None:
            raise ValueError('"tools" and "allowed-tools" both list the tools. Keep one.')
        return self


class StepKeys(TaskKeys):
    run: Text | None = None
    prompt: Text | None = None
    shell: Text | None = None
    needs: Names | None = None
    values: dict[str, Any] = Field({}, validation_alias="with")
    for_each: list[Any] | str | None = None
    max_parallel: Positive = 50
    condition: Text | None = Field(None, validation_alias="if")
    until: Text | None = None
    max_rounds: Positive = 5
    retries: Count = 0
    on_failure: Annotated[Literal["stop", "continue"], Folded] = "stop"
    save: Text | None = None


class WorkflowKeys(TaskKeys):
    inputs: dict[str, Any] = {}
    steps: list[Any] = []  # each is checked by itself, so that one mistake does not hide another


class _Workflow(WorkflowKeys):
    """An agentd workflow."""

    model_config = ConfigDict(title="agentd workflow")
    steps: list[StepKeys]


def workflow_schema() -> dict[str, Any]:
    return _Workflow.model_json_schema()
