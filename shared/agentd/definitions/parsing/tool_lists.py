"""Lists of tools as files write them, Claude Code's files included."""

import re
from dataclasses import dataclass, field

from agentd.actors.capabilities import IMPLIED_TOOLS, TOOLS, tool_name
from agentd.definitions.parsing.problems import Place
from agentd.errors import suggest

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


def read_tools(written: list[str], place: Place) -> ToolList:
    found, whole = ToolList(), set()
    for entry in written:
        for word, pattern in re.findall(r"([^\s(]+)\s*(\(.*?\)(?=\s|$)|\(.*)?", entry):
            name = _SAME.get(word.lower(), tool_name(word))
            if name in _LACKING:
                found.lacking.append(word)
            elif name in TOOLS or name.startswith("mcp__"):
                found.names.append(name)
                whole |= set() if pattern else {name}
            elif name == "*":
                found.names += TOOLS
                whole |= set(TOOLS)
            elif name not in IMPLIED_TOOLS:
                place.report(f'unknown tool "{word}". {suggest(word, TOOLS)}')
    found.names = list(dict.fromkeys(found.names))
    found.by_pattern = [name for name in found.names if name not in whole]
    return found
