"""Resolving an actor's blueprint from its layers of keys."""

import re
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.blueprint import (
    DEFAULT_MAX_TOKENS,
    Behavior,
    Blueprint,
    Kind,
    McpServer,
    Model,
    Settings,
)
from agentd.actors.grants import within
from agentd.actors.money import Price, Rates
from agentd.definitions.resolve.capabilities import resolve_capabilities
from agentd.definitions.resolve.functions import with_functions
from agentd.definitions.resolve.isolation import with_isolation
from agentd.definitions.resolve.layers import Layer, Layers
from agentd.definitions.resolve.tools import resolve_tools
from agentd.pricing import known_model, priced_model

_OWN_VARIABLE = re.compile(r"\$\{((?:AGENTD|ANTHROPIC)_\w*)", re.IGNORECASE)


def resolve_blueprint(layers: Layers, name: str, kind: Kind) -> Blueprint:
    settings = with_isolation(_settings(layers, kind), layers, kind)
    tools = resolve_tools(layers, kind, settings)
    settings = replace(
        settings,
        approve=tools.approve,
        withheld=tools.withheld,
        allowed_commands=tools.allowed_commands,
    )
    settings = with_functions(settings, layers, tools.granted)
    behavior = Behavior(_system_prompt(layers) if kind == "agent" else "", tools.whitelist)
    layers.loading.servers |= settings.mcp_servers.keys()
    if kind == "agent":
        layers.loading.models.add(settings.model.id)
    capabilities = resolve_capabilities(layers, tools.granted, settings)
    return Blueprint(name, capabilities, settings, behavior, kind)


def _settings(layers: Layers, kind: Kind) -> Settings:
    inherited = (
        "effort",
        "max_tokens",
        "max_iterations",
        "batch",
        "project_instructions",
        "toolchain",
    )
    given = {key: value for key in inherited if (value := layers.first(key)[0]) is not None}
    schema, place = layers.first("output_schema", layers.all if kind == "agent" else layers.own)
    if schema is not None:
        from agentd.output_schema import schema_problem  # slow to import

        if problem := schema_problem(schema):
            place.report(f"output_schema: {problem}")
    workspace, model = _workspace(layers), _model(layers)
    given.setdefault("max_tokens", min(DEFAULT_MAX_TOKENS, model.window // 4))
    return Settings(
        model=model,
        timeout=layers.first("timeout", layers.own)[0],
        output_schema=None if kind == "workflow" else schema,
        workspace=workspace,
        chose_network=layers.parent is not None
        and (layers.parent.settings.chose_network or layers.granted("network")[0] is not None),
        env={k: v for layer in layers.all[::-1] for k, v in layer.keys.env.items()},
        mcp_servers=_servers(layers, workspace) if kind == "agent" else {},
        **given,
    )


def _names_a_model(layer: Layer) -> bool:
    return (layer.keys.model or "inherit").lower() != "inherit"


def _model(layers: Layers) -> Model:
    layer = next((layer for layer in layers.all if _names_a_model(layer)), layers.all[-1])
    name = layer.keys.model if _names_a_model(layer) else None
    # A price or window given further out is for another model, unless this one is not known.
    known = known_model(name or "sonnet")
    describing = layers.all[: layers.all.index(layer) + 1] if known else layers.all
    price, window = (layers.first(key, describing)[0] for key in ("price", "window"))
    if model := priced_model(name or "sonnet", price.input, price.output) if price else known:
        return replace(model, window=window or model.window)
    layer.place.at("model").report(
        f'the model "{name}" has no known price, so the cost limit could not hold. Check its'
        " id, or give price: {input: …, output: …} in dollars per million tokens."
    )
    return Model(str(name), Price((Rates(0, 0, 0, 0, 0),)), 0)


def _workspace(layers: Layers) -> str:
    above = layers.parent.settings.workspace if layers.parent else "."
    workspace, place = layers.first("workspace", layers.own)
    if workspace is None:
        return above
    if (root := layers.loading.folder(".")) and (root / workspace).resolve().is_relative_to(root):
        workspace = str((root / workspace).resolve().relative_to(root))
    if root and not (
        (root / workspace).is_dir() and (root / workspace).resolve() == root / workspace
    ):
        place.report(f'workspace: "{workspace}" is not a folder inside {root}.')
    elif not within(workspace, above):
        place.report(f'workspace: "{workspace}" is outside its workflow\'s, "{above}".')
    else:
        return str(workspace)
    return above


def _servers(layers: Layers, workspace: str) -> dict[str, McpServer]:
    servers = {}
    for layer in layers.all[::-1]:
        for name, keys in layer.keys.mcp_servers.items():
            place = layer.place.at("mcp_servers", name)
            servers[name] = McpServer(
                keys.command, tuple(keys.args), keys.env, keys.url, keys.headers, keys.type == "sse"
            )
            if own := _OWN_VARIABLE.search(keys.model_dump_json()):
                place.report(f"{own[1]} is never passed to an MCP server.")
            if not keys.command:
                continue
            if layers.loading.host and not layers.loading.host.mcp_commands:
                place.report(
                    "the workers refuse MCP commands. Start them with --allow-mcp-commands."
                )
            words = [keys.command, *keys.args]
            layers.loading.notice(
                f"{place.file} starts a command outside the sandbox: {' '.join(words)}"
            )
            paths = (str(Path(workspace, word.rpartition("=")[2])) for word in words)
            layers.loading.guarded |= dict.fromkeys(
                p for p in paths if len(p) < 255 and "\0" not in p
            )
    return servers


def _system_prompt(layers: Layers) -> str:
    text, place = layers.first("system_prompt")
    if not text or "\n" in text.strip() or len(text) > 255 or "\0" in text:
        return text or ""
    file = place.beside(text.strip())
    if not file.is_file() and not re.fullmatch(r"\S+\.(md|txt|markdown)", text.strip(), re.I):
        return str(text)
    try:
        return layers.loading.sources.read(file).strip()
    except ValueError as error:
        place.report(f"system_prompt: {file} {error}")
        return ""
