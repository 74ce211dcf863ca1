"""Lists of tools as files write them, Claude Code's files included."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import get_close_matches

from agentd.actors.tool_names import ACTOR_TOOLS, IMPLIED_TOOLS, is_mcp, tool_name
from agentd.definitions.parsing.claude_files import is_claude_file
from agentd.definitions.parsing.problems import Place
from agentd.errors import suggest
from agentd.tools.builtin import builtin_tools

_TOOL_AND_PATTERN = re.compile(r"([^\s(]+)\s*(\(.*?\)(?=\s|$)|\(.*)?")  # as in Bash(git:*)
_SAME = {"multiedit": "edit", "task": "create", "agent": "create", "webfetch": "fetch"}
# What agentd has in place of a tool that it lacks. Disallowing the one disallows the other.
_COUNTERPARTS = {"sendmessage": "send"}
_ALL = ("*", "all", "all tools", "inherit")
_LACKING = {
    *("askuserquestion", "bashoutput", "croncreate", "crondelete", "cronlist", "enterplanmode"),
    *("enterworktree", "exitplanmode", "exitworktree", "killbash", "killshell"),
    *("listmcpresourcestool", "ls", "lsp", "monitor", "notebookedit", "notebookread", "powershell"),
    *("readmcpresourcetool", "sendmessage", "skill", "slashcommand", "taskcreate", "taskget"),
    *("tasklist", "taskoutput", "taskstop", "taskupdate", "teamcreate", "teamdelete"),
    *("todoread", "todowrite", "toolsearch", "websearch"),
}


@dataclass
class ToolList:
    names: list[str] = field(default_factory=list)
    by_pattern: list[str] = field(default_factory=list)  # asked for only as in `Bash(git:*)`
    commands: list[str] = field(default_factory=list)  # the patterns of bash
    lacking: list[str] = field(default_factory=list)

    @property
    def counterparts(self) -> list[str]:
        names = (name.lower() for name in self.lacking)
        return [_COUNTERPARTS[name] for name in names if name in _COUNTERPARTS]


def own_tool_names() -> tuple[str, ...]:
    """All of agentd's own tools that can be granted."""
    return (*ACTOR_TOOLS, *builtin_tools())


def _patterns(written: str) -> list[str]:
    """Of `(git add:*, git diff)`."""
    inside = written.removeprefix("(").removesuffix(")")
    return [pattern.strip() for pattern in re.split(r", |(?<=\*),", inside) if pattern.strip()]


def _is_anothers(word: str, place: Place) -> bool:
    """Whether this is another program's tool in a Claude Code file, and no slip for one of ours.

    Lower-case names are mostly commands, such as `grpc` and `sed`, which are close by chance.
    """
    cutoff = 0.75 if word[0].isupper() else 0.88
    known = [*own_tool_names(), *_SAME]
    is_a_slip = get_close_matches(word.lower(), known, cutoff=cutoff) or any(
        sorted(word.lower()) == sorted(name) for name in known
    )
    return is_claude_file(place.file) and not is_a_slip


def read_tools(written: list[str], place: Place, functions: Collection[str]) -> ToolList:
    found, without_pattern, own = ToolList(), set[str](), own_tool_names()
    for entry in written:
        for word, pattern in _TOOL_AND_PATTERN.findall("*" if entry.lower() in _ALL else entry):
            word = word.strip("\"',")
            name = word if word in functions else _SAME.get(word.lower(), tool_name(word))
            if name == "*":
                found.names += own
                without_pattern.update(own)
            elif name in own or name in functions or is_mcp(name):
                found.names.append(name)
                if pattern in ("", "(*)", "(*:*)", "(:*)", "(**)"):
                    without_pattern.add(name)
                elif name == "bash":
                    found.commands += _patterns(pattern)
            elif name in IMPLIED_TOOLS or not word:
                continue
            elif word.lower() in {*_LACKING, *_SAME} or _is_anothers(word, place):
                found.lacking.append(word)
            else:
                place.report(f'unknown tool "{word}". {suggest(word, [*own, *functions])}')
    found.names = list(dict.fromkeys(found.names))
    found.by_pattern = [name for name in found.names if name not in without_pattern]
    return found
