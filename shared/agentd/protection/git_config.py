"""A repository's config: the part that is safe to show or keep, and the files that it runs."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agentd.git import Git, GitError
from agentd.protection.repositories import Stamp, common_folder_of, git_folder_of, stamp_of

Settings = tuple[tuple[str, str], ...]
CONFIG_FILES = ("config", "config.worktree")
SECRETS_OF_A_GIT_FOLDER = ("git-crypt", "credentials")

# These name no program and hold no credential.
_PLAIN = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks
              |precomposeunicode|autocrlf|eol|safecrlf|sparsecheckout(cone)?)
      | extensions\..* | index\.sparse | init\.defaultbranch | user\.(name|email)
      | remote\..*\.(url|pushurl|fetch|promisor|partialclonefilter|tagopt|mirror)
      | branch\..*\.(remote|merge|rebase|pushremote) | submodule\.(.*\.)?(url|active|branch)
    """,
    re.VERBOSE,
)
# Inside the sandbox these are harmless, and git would behave differently without them.
_ALSO_SHOWN = re.compile(r"core\.(worktree|hookspath)|filter\..*\.(clean|smudge|process|required)")
_CREDENTIAL_KEY = re.compile(r"\S*(extraheader|token|pass(word)?) ")
_CREDENTIALS_IN_URL = re.compile(r"(?<=://)(?!git@)[^/\s]*@|(?<=\w)\?\S*=\S*")


def without_credentials(git: Git, file: Path) -> bytes:
    """The config as actors see it."""
    shown = (
        (_CREDENTIALS_IN_URL.sub("", key), _CREDENTIALS_IN_URL.sub("", value))
        for key, value in _settings(git, file)
        if _PLAIN.fullmatch(key) or _ALSO_SHOWN.fullmatch(key)
    )
    return render(tuple(shown))


def has_credentials(git: Git, file: Path) -> bool:
    settings = (f"{key} {value}" for key, value in _settings(git, file))
    return any(_CREDENTIALS_IN_URL.search(s) or _CREDENTIAL_KEY.match(s) for s in settings)


def is_plain(git: Git, file: Path) -> bool:
    settings = _settings(git, file)
    return bool(settings) and all(_PLAIN.fullmatch(key) for key, _ in settings)


def only_plain(git: Git, file: Path) -> bytes:
    """The config with nothing in it that could make git run a program."""
    return render(tuple(pair for pair in _settings(git, file) if _PLAIN.fullmatch(pair[0])))


def files_that_git_runs(git: Git, top: Path) -> set[Path]:
    """The hooks and included configs of a repository that lie outside its git folder."""
    common, found = common_folder_of(top), set()
    with suppress(OSError):
        hooks = (common / "hooks", *(common / "hooks").iterdir())
        found |= {hook.resolve() for hook in hooks if hook.is_symlink()}
    configs = (
        common / "config",
        git_folder_of(top) / "config.worktree",
        Path.home() / ".gitconfig",
    )
    return found | _named_by_config(git.program, top, tuple(map(stamp_of, configs)))


@lru_cache(maxsize=1024)
def _named_by_config(program: str | None, top: Path, stamps: tuple[Stamp, ...]) -> set[Path]:
    """It goes by all the configs that the user's git reads there."""
    git, found = Git(program, str(top)).with_user_settings(), set()
    wanted = r"^(core\.hookspath|include(if\..*)?\.path)$"
    with suppress(GitError):
        fields = git.names("config", "--show-origin", "--path", "-z", "--get-regexp", wanted)
        for origin, setting in zip(fields[::2], fields[1::2], strict=True):
            key, _, value = setting.partition("\n")
            if key == "core.hookspath":
                hooks = (top / value).resolve()
                found.add(hooks.parent if hooks.name == "_" else hooks)  # husky runs ../NAME from _
            else:
                found.add(((top / origin.removeprefix("file:")).parent / value).resolve())
    return found


def user_identity(git: Git) -> Settings:
    """The name and address under which the user commits in git's folder."""
    identity = {"user.name": os.environ.get("GIT_AUTHOR_NAME", "")}
    identity["user.email"] = os.environ.get("GIT_AUTHOR_EMAIL", "")
    for key in identity:
        with suppress(GitError):
            identity[key] = identity[key] or git.with_user_settings().text("config", key)
    return tuple((key, value) for key, value in identity.items() if value)


def _settings(git: Git, file: Path) -> Settings:
    return _read(git.program, file, stamp_of(file)) if file.is_file() else ()


@lru_cache(maxsize=1024)
def _read(program: str | None, file: Path, stamp: Stamp) -> Settings:
    with suppress(GitError):
        entries = Git(program, "/").names("config", "--file", str(file), "--list", "-z")
        pairs = (entry.partition("\n") for entry in entries)
        return tuple((key, value if has_value else "true") for key, has_value, value in pairs)
    return ()


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", r"\n") + '"'


def render(settings: Settings) -> bytes:
    """The text of a config file with these settings."""
    lines, last_heading = [], ""
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        heading = f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]"
        if heading != last_heading:
            lines.append(heading)
            last_heading = heading
        is_one_word = re.fullmatch(r"[-+*/:@.\w]+", value)
        lines.append(f"\t{name} = {value if is_one_word else _quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))
