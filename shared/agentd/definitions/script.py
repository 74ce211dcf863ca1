"""A script file: what a stand-in for the model replies."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agentd.actors.blueprint import ScriptedReply, ScriptPart
from agentd.definitions.parsing.problems import BadLine, Place, Problems
from agentd.definitions.parsing.schema import Keys
from agentd.definitions.parsing.validation import validate
from agentd.definitions.parsing.yaml_reader import parse_yaml
from agentd.definitions.sources import Sources
from agentd.quantities import parse_seconds


class _ReplyKeys(Keys):
    text: str = ""
    calls: list[Annotated[dict[str, dict[str, Any] | None], Field(min_length=1, max_length=1)]] = []
    delay: Annotated[float, BeforeValidator(parse_seconds)] = 0.0


class _PartKeys(Keys):
    when: str = ""
    replies: list[Any] = []


def load_script(
    script: Path | list[Any], sources: Sources, problems: Problems
) -> tuple[ScriptPart, ...]:
    """From a file, or from the list that a file would hold."""
    place = Place(script if isinstance(script, Path) else Path("script"), problems)
    try:
        given = parse_yaml(sources.read(script), place) if isinstance(script, Path) else script
    except ValueError as error:
        place.report(f"the script {error}")
    except BadLine as error:
        place.report(error.message, error.line)
    else:
        if isinstance(given, list):
            return tuple(_part(part, place.at(index)) for index, part in enumerate(given))
        place.report("a script is a list of parts, each with `when` and `replies`.")
    return ()


def _part(given: Any, place: Place) -> ScriptPart:
    part = validate(_PartKeys, given, place)
    if not part.replies:
        place.report("this part needs `replies`: a list with at least one reply.")
    return ScriptPart(
        part.when, tuple(_reply(r, place.at("replies", i)) for i, r in enumerate(part.replies))
    )


def _reply(given: Any, place: Place) -> ScriptedReply:
    reply = validate(_ReplyKeys, {"text": given} if isinstance(given, str) else given, place)
    calls = tuple(
        (name, arguments or {}) for call in reply.calls for name, arguments in call.items()
    )
    return ScriptedReply(reply.text, calls, reply.delay)
