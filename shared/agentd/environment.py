"""The settings that come from environment variables and from the user's folders."""

import getpass
import os
from pathlib import Path

from platformdirs import user_state_path

from agentd.errors import AgentdError
from agentd.quantities import parse_seconds


def redis_url() -> str | None:
    """Set in cluster mode, unset in embedded mode."""
    return os.environ.get("AGENTD_REDIS_URL") or None


def cluster_url(needed_by: str) -> str:
    if url := redis_url():
        return url
    raise AgentdError(
        f"{needed_by} needs a cluster. Set AGENTD_REDIS_URL, such as redis://127.0.0.1:6379/0."
    )


def has_api_key() -> bool:
    return bool(os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN"))


def home() -> Path:
    """Where the watcher writes."""
    return Path(os.environ.get("AGENTD_HOME") or "_").expanduser().resolve()


def workspace_root() -> Path:
    """The folder of a worker or runner that every run's workspace lies in."""
    root = Path(os.environ.get("AGENTD_WORKSPACE") or ".").expanduser().resolve()
    if not root.is_dir():
        raise AgentdError(f"AGENTD_WORKSPACE: {root} is not a folder.")
    return root


def state_folder() -> Path:
    """Where embedded runs keep their Redis files."""
    base = os.environ.get("XDG_STATE_HOME")
    return (Path(base, "agentd") if base else user_state_path("agentd")).resolve()


def saved_work_folder(watcher_home: Path, *, embedded: bool) -> Path:
    """Where the copies of runs' files lie. In a cluster, that has to be shared storage."""
    return (state_folder() if embedded else watcher_home) / "changes"


def socket_folder() -> Path:
    """Where embedded runs listen. It is not in the state folder, since socket paths are short."""
    return Path(f"/tmp/agentd-{os.getuid()}").resolve()


def wants_full_copies() -> bool:
    """Whether no private copy is to be an overlay."""
    return os.environ.get("AGENTD_FULL_COPIES", "") not in ("", "0")


def retention() -> float:
    """Seconds for which a finished, mirrored run stays in Redis or in the state folder."""
    return _seconds("AGENTD_RETENTION", "14d")


def idle_timeout() -> float:
    """Seconds of silence after which a model's stream is given up."""
    return _seconds("AGENTD_IDLE_TIMEOUT", "5m")


def api_patience() -> float:
    """Seconds for which passing faults of the API are retried, before the run pauses."""
    return _seconds("AGENTD_API_PATIENCE", "30m")


def _seconds(name: str, default: str) -> float:
    try:
        return parse_seconds(os.environ.get(name) or default)
    except ValueError as error:
        raise AgentdError(f"{name}: {error}") from None


def user_name() -> str:
    """Who this process runs as. In a container, the user may have only a number."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
