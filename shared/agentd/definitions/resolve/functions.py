"""Resolving which Python functions an actor of a file has: only those that a file names."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentd.actors.blueprint import Kind, Settings
from agentd.definitions.parsing.tool_lists import own_tool_names
from agentd.definitions.resolve.layers import Layers


def with_default_functions(layers: Layers, names: Sequence[str], kind: Kind) -> Sequence[str]:
    """A workflow has all of them, so that its steps can name them."""
    functions = layers.loading.functions
    if kind == "workflow":
        return names if layers.parent else list(dict.fromkeys([*names, *functions]))
    named = {name for layer in layers.all for name in layer.keys.capabilities.tools or ()}
    unnamed = functions.keys() - named - set(own_tool_names())
    return [name for name in names if name not in unnamed]


def with_functions(settings: Settings, layers: Layers, granted: Sequence[str]) -> Settings:
    functions = tuple(spec for name, spec in layers.loading.functions.items() if name in granted)
    guarded = (spec.name for spec in functions if spec.needs_approval)
    approve = tuple(dict.fromkeys([*settings.approve, *guarded]))
    return replace(settings, functions=functions, approve=approve)
