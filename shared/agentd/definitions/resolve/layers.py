"""Where an actor's keys come from: its step, else its file, else its workflow."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentd.actors.blueprint import Blueprint
from agentd.actors.functions import FunctionSpec
from agentd.definitions.parsing.problems import Place
from agentd.definitions.parsing.schema import TaskKeys
from agentd.definitions.sources import Sources
from agentd.text import well_formed
from agentd.tools.host import Host


@dataclass(frozen=True)
class Layer:
    keys: TaskKeys
    place: Place


@dataclass
class LoadContext:
    """Where the run will work, and what loading has found that the user should be told."""

    host: Host | None  # None if no worker is alive to say
    sample: int | None = None
    has_for_each: bool = False
    sources: Sources = field(default_factory=Sources)
    notices: dict[str, None] = field(default_factory=dict)
    guarded: dict[str, None] = field(default_factory=dict)
    functions: dict[str, FunctionSpec] = field(default_factory=dict)
    servers: set[str] = field(default_factory=set)
    to_approve: dict[str, Place] = field(default_factory=dict)
    models: set[str] = field(default_factory=set)

    def notice(self, text: str) -> None:
        self.notices[text] = None

    def folder(self, workspace: str) -> Path | None:
        """The workspace, if this machine sees what the workers see."""
        root = Path(self.host.root) if self.host else None
        return root / workspace if root and root.is_dir() else None

    def folder_of(self, file: Path) -> str:
        """The file's folder as tools see it. For workers elsewhere, their root is this folder."""
        folder, here = file.resolve().parent, Path.cwd().resolve()
        if self.host and not self.folder(".") and folder.is_relative_to(here):
            folder = Path(self.host.root, folder.relative_to(here))
        return well_formed(str(folder))


@dataclass(frozen=True)
class Layers:
    """`own` and `defaults` go from the most specific layer to the least."""

    own: list[Layer]
    defaults: list[Layer]
    parent: Blueprint | None
    loading: LoadContext

    @property
    def all(self) -> list[Layer]:
        return self.own + self.defaults

    def first(self, key: str, layers: list[Layer] | None = None) -> tuple[Any, Place]:
        for layer in self.all if layers is None else layers:
            if (value := getattr(layer.keys, key)) is not None:
                return value, layer.place.at(key)
        return None, self.own[0].place

    def granted(self, key: str) -> tuple[Any, Place]:
        for layer in self.own:
            value = getattr(layer.keys.capabilities, key)
            if key == "cost_limit" and layer.keys.max_cost_cents is not None:
                if value is not None:
                    message = "give max_cost_cents or capabilities.cost_limit, not both."
                    layer.place.at("max_cost_cents").report(message)
                value = layer.keys.max_cost_cents
            if value is not None:
                return value, layer.place.at("capabilities", key)
        return None, self.own[0].place
