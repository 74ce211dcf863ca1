"""Lists of tools as files write them, Claude Code's files included."""

import re
from dataclasses import dataclass, field

from agentd.actors.tool_names import ACTOR_TOOLS, IMPLIED_TOOLS, is_mcp, tool_name
from agentd.definitions.parsing.problems import Place
from agentd.errors import suggest
from agentd.tools.builtin import builtin_tools

_TOOL_AND_PATTERN = re.compile(r"([^\s(]+)\s*(\(.*?\)(?=\s|$)|\(.*)?")  # as in Bash(git:*)
_SAME = {"multiedit": "edit"}
# What agentd has in place of a tool that it lacks. Disallowing the one disallows the other.
_COUNTERPARTS = {"task": "create", "agent": "create", "sendmessage": "send"}
_LACKING = {
    *("agent", "askuserquestion", "bashoutput", "croncreate", "crondelete", "cronlist"),
    *("enterplanmode", "enterworktree", "exitplanmode", "exitworktree", "killbash", "killshell"),
    *("listmcpresourcestool", "ls", "lsp", "monitor", "notebookedit", "notebookread", "powershell"),
    *("readmcpresourcetool", "sendmessage", "skill", "slashcommand", "task", "taskcreate"),
    *("taskget", "tasklist", "taskoutput", "taskstop", "taskupdate", "teamcreate", "teamdelete"),
    *("todoread", "todowrite", "toolsearch", "webfetch", "websearch"),
}


@dataclass
class ToolList:
    names: list[str] = field(default_factory=list)
    by_pattern: list[str] = field(default_factory=list)  # asked for only as in `Bash(git:*)`
    lacking: list[str] = field(default_factory=list)

    @property
    def counterparts(self) -> list[str]:
        names = (name.lower() for name in self.lacking)
        return [_COUNTERPARTS[name] for name in names if name in _COUNTERPARTS]


def own_tool_names() -> tuple[str, ...]:
    """All of agentd's own tools that can be granted."""
    return (*ACTOR_TOOLS, *builtin_tools())


def read_tools(written: list[str], place: Place) -> ToolList:
    found, without_pattern, own = ToolList(), set[str](), own_tool_names()
    for entry in written:
        for word, pattern in _TOOL_AND_PATTERN.findall(entry):
            name = _SAME.get(word.lower(), tool_name(word))
            if name == "*":
                found.names += own
                without_pattern.update(own)
            elif name in own or is_mcp(name):
                found.names.append(name)
                if not pattern:
                    without_pattern.add(name)
            elif name in _LACKING:
                found.lacking.append(word)
            elif name not in IMPLIED_TOOLS:
                place.report(f'unknown tool "{word}". {suggest(word, own)}')
    found.names = list(dict.fromkeys(found.names))
    found.by_pattern = [name for name in found.names if name not in without_pattern]
    return found
