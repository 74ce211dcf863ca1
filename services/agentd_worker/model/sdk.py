"""The official SDK, less the two thirds of its modules that agentd never uses.

`import anthropic` loads some 3,700 modules, nearly all of them types of other endpoints, and takes
longer than all the rest of a short run. Here, the packages that gather those types import a name
only when it is asked for. This copy has a name of its own, so a program's own `import anthropic`
gets the whole SDK as ever.
"""

import ast
import os
import sys
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

_NAME = "anthropic_in_part"


def _import_sdk() -> ModuleType:
    wants_its_log = "ANTHROPIC_LOG" in os.environ  # which only the whole SDK sets up
    if "anthropic" not in sys.modules and not wants_its_log:
        # A later version may not bear this. It then fails, or imports itself whole.
        with suppress(ImportError, AttributeError):
            part = _import_in_part()
            if part.AsyncAnthropic and "anthropic" not in sys.modules:
                return part
    return import_module("anthropic")


def _import_in_part() -> ModuleType:
    installed = find_spec("anthropic")
    assert installed and installed.origin
    top = Path(installed.origin).parent
    for folder in (top, *(file.parent for file in top.glob("types/**/__init__.py"))):
        _add_lazy_package(".".join([_NAME, *folder.relative_to(top).parts]), folder)
    return sys.modules[_NAME]


def _add_lazy_package(name: str, folder: Path) -> None:
    spec = ModuleSpec(name, loader=None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[name] = package = module_from_spec(spec)
    vars(package)["__getattr__"] = partial(_import_name, package, folder)


def _import_name(package: ModuleType, folder: Path, name: str) -> object:
    if not (origin := _origins(folder).get(name)):
        raise AttributeError(name)
    module, name_there = origin
    setattr(package, name, value := getattr(import_module(module, package.__name__), name_there))
    return value


@cache
def _origins(folder: Path) -> dict[str, tuple[str, str]]:
    """The module and the name behind each `from module import name` of a package."""
    statements = ast.parse((folder / "__init__.py").read_bytes()).body
    return {
        imported.asname or imported.name: ("." * statement.level + statement.module, imported.name)
        for statement in statements
        if isinstance(statement, ast.ImportFrom) and statement.module
        for imported in statement.names
    }


if TYPE_CHECKING:
    import anthropic as anthropic
else:
    anthropic = _import_sdk()
