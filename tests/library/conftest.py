import os
import subprocess
import sys

import pytest

from agentd import Client


@pytest.fixture
def here(folder, monkeypatch):
    """Makes this process a user's program in the folder."""
    monkeypatch.chdir(folder.path)
    for name in [name for name in os.environ if name.startswith(("AGENTD", "ANTHROPIC"))]:
        monkeypatch.delenv(name)
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "XDG_STATE_HOME", "PATH"):
        monkeypatch.setenv(name, folder.env[name])
    return folder


@pytest.fixture
async def in_a_cluster(here, stack, monkeypatch):
    """Its worker is in the test's own loop, and has none of the user's code."""
    here.env["AGENTD_REDIS_URL"] = stack.redis.url
    monkeypatch.setenv("AGENTD_REDIS_URL", stack.redis.url)
    return stack


@pytest.fixture(params=["here", "in_a_cluster"], ids=["embedded", "cluster"])
def mode(request):
    request.getfixturevalue(request.param)


@pytest.fixture
async def client(mode):
    async with Client.connect() as client:
        yield client


@pytest.fixture
def python(folder):
    """Starts a Python process in the folder."""
    started = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *arguments]
        started.append(subprocess.Popen(command, cwd=folder.path, env=folder.env, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
