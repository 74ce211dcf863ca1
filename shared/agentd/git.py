"""Running git outside the sandbox, so that no hook, monitor or transport of a repository runs."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import IO, Self

from agentd.errors import AgentdError
from agentd.executables import find_program

_HARMLESS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "protocol.allow": "never",
    "safe.directory": "*",
}
_WITHOUT_USER_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}


class GitError(AgentdError):
    """git is missing, or has failed. The text gives the cause."""


@dataclass(frozen=True)
class Git:
    program: str | None
    folder: str
    variables: Mapping[str, str] = field(default_factory=_WITHOUT_USER_SETTINGS.copy)
    umask: int = -1  # which leaves it as it is

    @classmethod
    def outside(cls, workspace: str) -> Self:
        """A git that no actor of that workspace can have replaced, working in that workspace."""
        return cls(find_program("git", workspace), workspace)

    def at(self, folder: str, **variables: str) -> Self:
        return replace(self, folder=folder, variables={**self.variables, **variables})

    def with_user_settings(self) -> Self:
        """For reading the user's own configuration, such as their name."""
        wanted = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
        return replace(self, variables={k: os.environ[k] for k in wanted if k in os.environ})

    @property
    def version(self) -> tuple[int, ...]:
        return _version(self.program)

    def run(
        self,
        *arguments: str,
        given: bytes = b"",
        allowed: Iterable[int] = (0,),
        into: IO[bytes] | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """Runs git with `given` as its input. Any exit status but the `allowed` is a GitError."""
        if not self.program:
            raise GitError("git is not installed outside the workspace. Install the package git.")
        settings = [word for pair in _HARMLESS.items() for word in ("-c", "=".join(pair))]
        done = subprocess.run(
            [self.program, "--no-optional-locks", *settings, *arguments],
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C", **self.variables},
            input=given,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            umask=self.umask,
            start_new_session=True,  # Ctrl-C must not cut a save short
        )
        if done.returncode not in allowed:
            complaint = done.stderr.decode(errors="replace").strip()[-500:]
            raise GitError(f"git failed: {complaint or f'exit status {done.returncode}'}")
        return done

    def text(self, *arguments: str, given: bytes = b"", allowed: Iterable[int] = (0,)) -> str:
        return os.fsdecode(self.run(*arguments, given=given, allowed=allowed).stdout).strip()

    def names(
        self, *arguments: str, given: bytes = b"", allowed: Iterable[int] = (0,)
    ) -> list[str]:
        """The output of a command that ends each of its items with a NUL."""
        output = self.run(*arguments, given=given, allowed=allowed).stdout
        return os.fsdecode(output).split("\0")[:-1]


def nul_terminated(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))


@cache
def _version(program: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", Git(program, "/").text("version"))[:2]))
