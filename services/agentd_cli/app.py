"""The option `--app`: a module whose functions this process serves as tools."""

import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from agentd.errors import AgentdError

if TYPE_CHECKING:  # `agentd --help` imports this file
    from agentd.actors.blueprint import Definition
    from agentd.library.function import Function
    from agentd.tools.host import Host


class App(NamedTuple):
    functions: "tuple[Function[..., Any], ...]" = ()
    sources: tuple[Path, ...] = ()  # the files of the modules that it imports, and its own

    def protect_source(self, definition: "Definition", host: "Host | None") -> "Definition":
        """Installed packages are left to the protection of environments."""
        from msgspec.structs import replace

        root = host.root if host else Path.cwd()
        inside = (file.relative_to(root) for file in self.sources if file.is_relative_to(root))
        own = (str(file) for file in inside if "site-packages" not in file.parts)
        setup = replace(definition.setup, guarded=(*definition.setup.guarded, *own))
        return replace(definition, setup=setup)


def load_app(name: str | None) -> App:
    """The tools at the top level of that module, and those of its agents."""
    if name is None:
        return App()
    from agentd.library.agent import Agent  # slow to import
    from agentd.library.function import as_functions, tool_within

    before = set(sys.modules)
    values = vars(_import(name)).values()
    functions = as_functions(filter(tool_within, values))
    functions += (each for v in values if isinstance(v, Agent) for each in v.functions)
    if not functions:
        raise AgentdError(f"--app: {name} has no tools. Put @agentd.tool on its functions.")
    files = (getattr(sys.modules[new], "__file__", None) for new in sys.modules.keys() - before)
    return App(tuple(functions), tuple(sorted(Path(file).resolve() for file in files if file)))


def _import(name: str) -> ModuleType:
    from agentd import environment

    # Actors may write to the workspace. So it comes last on the path, where it shadows nothing,
    # and no bytecode is read from it.
    sys.path.append(str(Path.cwd()))
    usual_prefix = sys.pycache_prefix
    sys.pycache_prefix = str(environment.state_folder() / "bytecode")
    try:
        return import_module(name.removesuffix(".py").removeprefix("./").replace(os.sep, "."))
    except Exception as error:
        raise AgentdError(
            f"--app: {name} cannot be imported from {Path.cwd()}: {type(error).__name__}: {error}"
        ) from None
    finally:
        sys.pycache_prefix = usual_prefix
