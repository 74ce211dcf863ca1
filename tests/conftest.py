import pytest

pytest.register_assert_rewrite("support")

from agentd import Client  # noqa: E402
from agentd.store.connection import Connection  # noqa: E402
from support import overlays  # noqa: E402
from support.forked import ForkingFolder  # noqa: E402
from support.invariants import check_redis  # noqa: E402
from support.model import Model, in_turn  # noqa: E402
from support.processes import RedisServer  # noqa: E402
from support.stack import Stack  # noqa: E402


@pytest.fixture
def model():
    with Model() as model:
        yield model
    assert model.rejected == []


@pytest.fixture
def folder(tmp_path, model):
    folder = ForkingFolder(tmp_path.resolve(), model.url)
    yield folder
    folder.close()


@pytest.fixture
def redis(tmp_path):
    server = RedisServer(tmp_path / "redis")
    try:
        yield server
        check_redis(server.client)
    finally:
        server.kill()


@pytest.fixture
def cluster(folder, redis):
    """The folder, in cluster mode, with a watcher and no worker yet."""
    folder.env["AGENTD_REDIS_URL"] = redis.url
    folder.watcher = folder.service("watcher")
    return folder


@pytest.fixture(params=["embedded", "cluster"])
def either_mode(request, folder):
    if request.param == "cluster":
        request.getfixturevalue("cluster").service("worker")
    folder.embedded = request.param == "embedded"
    return folder


@pytest.fixture
async def idle_stack(folder, redis, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "XDG_STATE_HOME", "PATH"):
        monkeypatch.setenv(name, folder.env[name])
    async with Client.connect(redis.url) as client, Connection.open(redis.url) as connection:
        stack = Stack(folder, redis, client, connection)
        yield stack
        await stack.stop_workers()


@pytest.fixture
async def stack(idle_stack):
    await idle_stack.add_worker()
    return idle_stack


@pytest.fixture
def use(stack, model):
    async def use(*calls, **keys):
        """Makes the calls in one reply. Gives what the model is told of each, errors after "! "."""
        model.script = in_turn(list(calls), "done")
        await stack.run(**keys)
        return [
            ("! " if r.get("is_error") else "") + r["content"] for r in model.requests[-1].results
        ]

    return use


@pytest.fixture(params=["full copies", "overlays"])
def either_kind_of_copy(request, folder):
    if request.param == "overlays":
        overlays.enlarge(folder)
