"""The real compose file, on a Docker engine, with a base image that is made here."""

import json
import os
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

from support.invariants import check_events
from support.model import Model, Say, call, counting_tree, in_turn
from support.processes import KEY, REPOSITORY, eventually, free_port

BASE_IMAGE = "agentd-test-base"
pytestmark = pytest.mark.timeout(900)


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def output(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


@pytest.fixture
def base_image(tmp_path):
    if not works("docker", "info"):
        pytest.skip("there is no Docker engine")
    if works("docker", "image", "inspect", BASE_IMAGE):
        return BASE_IMAGE
    if os.getuid() or not shutil.which("debootstrap"):
        pytest.skip("making the base image needs root and debootstrap")
    root = tmp_path / "base"
    output("debootstrap", "--variant=minbase", "bookworm", root)
    if trusted := ssl.get_default_verify_paths().cafile:  # pip has to trust what this machine does
        shutil.copy(trusted, root / "etc/trusted.pem")
        (root / "etc/pip.conf").write_text("[global]\ncert = /etc/trusted.pem\n")
    output("sh", "-c", f'tar -C "$0" -c . | docker import - {BASE_IMAGE}', root)
    shutil.rmtree(root)
    return BASE_IMAGE


@pytest.fixture
def compose(base_image, folder):
    program = next(
        (c for c in (["docker", "compose"], ["docker-compose"]) if works(*c, "version")), None
    )
    if not program:
        pytest.skip("Docker Compose is not installed")
    user = os.getuid() or 1000
    os.chown(folder.path, user, -1)
    env = {**folder.env, "AGENTD_BASE_IMAGE": base_image, "AGENTD_WORKSPACE": str(folder.path)}
    env |= {"AGENTD_USER": f"{user}:{user}", "AGENTD_REDIS_PORT": str(free_port())}
    if output(*program, "version", "--short").startswith("1."):
        env["AGENTD_PROC_OPTION"] = "label=disable"
    project = f"agentdtest{os.getpid()}"

    def compose(*arguments):
        return output(*program, "-p", project, *arguments, cwd=REPOSITORY, env=env)

    compose.env, compose.network = env, f"{project}_default"
    yield compose
    compose("down", "--volumes", "--timeout", "1", "--rmi", "local")


def inspect(name, template):
    return output("docker", "inspect", "--format", template, name)


def test_the_stack_gives_the_exact_answer_though_workers_are_killed_and_cut_off(compose, folder):
    compose("build", "redis")  # the others then come from its layers
    compose("up", "--detach", "redis")
    with Model(inspect(compose.network, "{{(index .IPAM.Config 0).Gateway}}")) as model:
        compose.env["ANTHROPIC_BASE_URL"] = model.url
        compose("up", "--detach", "--scale", "worker=3")
        workers = compose("ps", "-q", "worker").split()
        eventually(
            lambda: {inspect(w, "{{.State.Health.Status}}") for w in workers} == {"healthy"}, 90
        )

        def agentd(*arguments):
            return compose("exec", "-T", "watcher", "agentd", *arguments)

        def holder():
            """The container of a worker that holds a lease."""
            pending = compose(
                "exec", "-T", "redis", "agentd-redis-cli", "XPENDING", "agentd:ready", "workers"
            )
            return next(worker for worker in workers if worker[:12] in pending)

        gates, tree = [threading.Event(), threading.Event()], counting_tree(2, 4)
        model.script = lambda r: Say(tree(r).content, until=gates["DEPTH 2" in r.task])
        run_id = agentd("run", folder.task("DEPTH 0", capabilities={"cost_limit": 50}), "--detach")
        eventually(lambda: model.open)
        output("docker", "kill", holder())
        gates[0].set()
        eventually(lambda: len(model.asked("DEPTH 2")) == 16)
        output("docker", "network", "disconnect", compose.network, holder())
        gates[1].set()
        check_events(events := folder.all_events(run_id))
        assert (events[-1]["result"], events[-1]["actors"]) == ("leaves=16", 21)
        assert len(folder.events(run_id, "model_retry")) > 1

        probes = (
            "id -u; echo made > made; ls /secrets; env; : > /dev/tcp/redis/6379 && echo REACHED"
        )
        model.script = in_turn(call("bash", command=probes), "done")
        assert json.loads(agentd("run", folder.task(), "--json"))["result"] == "done"
        told = model.requests[-1].latest
        assert (folder.path / "made").exists() and not told.startswith("0")
        assert not [word for word in (KEY, "redis://", "password", "REACHED") if word in told]
        assert model.rejected == []

        folder.write("notes.txt", "mine\n")
        os.chown(folder.path / "notes.txt", (folder.path / "made").stat().st_uid, -1)
        model.script = in_turn(call("bash", command="echo theirs > notes.txt; rm made"), "done")
        changed = json.loads(agentd("run", folder.task(), "--json"))
        assert changed["changed_files"] == ["made", "notes.txt"]
        assert "+theirs" in agentd("diff", changed["run_id"])
        agentd("undo", changed["run_id"])
        assert (folder.read("notes.txt"), folder.read("made")) == ("mine\n", "made\n")


def test_the_kubernetes_manifests_run_the_images_commands():
    import yaml

    files = Path(REPOSITORY, "deploy/kubernetes").glob("*.yaml")
    objects = [each for file in files for each in yaml.safe_load_all(file.read_text())]
    pods = [
        each["spec"]["template"]["spec"] for each in objects if "template" in each.get("spec", {})
    ]
    assert len(pods) == 3 and all(pod["securityContext"]["runAsNonRoot"] for pod in pods)
    assert all(
        (REPOSITORY / "deploy/bin" / pod["containers"][0]["args"][0]).exists() for pod in pods
    )
