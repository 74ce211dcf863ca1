"""The real compose file, on a Docker engine, with a base image that is made here."""

import http.client
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from support.browser import chromium
from support.invariants import check_events
from support.model import Model, Say, call, counting_tree, in_turn
from support.processes import KEY, REPOSITORY, eventually, free_port

BASE_IMAGE = "agentd-test-base"
AS_IN_A_SLIM_IMAGE = """\
force-unsafe-io
path-exclude /usr/share/doc/*
path-exclude /usr/share/locale/*
path-exclude /usr/share/man/*
"""
PROFILES = ("--profile", "runner", "--profile", "metrics")
pytestmark = [pytest.mark.timeout(1500), pytest.mark.xdist_group("compose")]  # one image for all


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def output(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


@pytest.fixture(scope="module")
def base_image(tmp_path_factory):
    if not works("docker", "info"):
        pytest.skip("there is no Docker engine")
    if works("docker", "image", "inspect", BASE_IMAGE):
        return BASE_IMAGE
    if os.getuid() or not shutil.which("debootstrap"):
        pytest.skip("making the base image needs root and debootstrap")
    root = tmp_path_factory.mktemp("image") / "base"
    output("debootstrap", "--variant=minbase", "bookworm", root)
    (root / "etc/dpkg/dpkg.cfg.d/slim").write_text(AS_IN_A_SLIM_IMAGE)
    if trusted := ssl.get_default_verify_paths().cafile:  # pip has to trust what this machine does
        shutil.copy(trusted, root / "etc/trusted.pem")
        (root / "etc/pip.conf").write_text("[global]\ncert = /etc/trusted.pem\n")
    output("sh", "-c", f'tar -C "$0" -c . | docker import - {BASE_IMAGE}', root)
    shutil.rmtree(root)
    return BASE_IMAGE


@pytest.fixture(scope="module")
def layers(base_image):
    """Keeps the image's layers from one test to the next, so that they are built once."""
    tag, base = f"agentd-test-layers-{os.getpid()}", f"BASE_IMAGE={base_image}"
    output(
        "docker",
        "build",
        "-t",
        tag,
        "--build-arg",
        base,
        "-f",
        "deploy/Dockerfile",
        ".",
        cwd=REPOSITORY,
    )
    yield
    output("docker", "rmi", tag)


@pytest.fixture
def compose(base_image, layers, folder):
    """Runs Compose in a copy of the checkout that the containers' user cannot write to."""
    program = next(
        (c for c in (["docker", "compose"], ["docker-compose"]) if works(*c, "version")), None
    )
    if not program:
        pytest.skip("Docker Compose is not installed")
    checkout = folder.root / "checkout"
    shutil.copytree(REPOSITORY, checkout, ignore=shutil.ignore_patterns(".*", "_", "__pycache__"))
    shutil.copy(REPOSITORY / ".dockerignore", checkout)
    checkout.chmod(0o555)
    env = {**folder.env, "AGENTD_BASE_IMAGE": base_image}
    env |= {f"AGENTD_{name}_PORT": str(free_port()) for name in ("REDIS", "UI", "PROMETHEUS")}
    if output(*program, "version", "--short").startswith("1."):
        env["AGENTD_PROC_OPTION"] = "label=disable"
    project = f"agentdtest{os.getpid()}"

    def compose(*arguments):
        return output(*program, "-p", project, *arguments, cwd=checkout, env=env)

    compose.env, compose.network, compose.checkout = env, f"{project}_default", checkout
    yield compose
    compose(*PROFILES, "down", "--volumes", "--timeout", "1", "--rmi", "local")


def inspect(name, template):
    return output("docker", "inspect", "--format", template, name)


def get(port, path):
    with suppress(ConnectionError):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=40)
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    return ""


def test_a_bare_up_says_what_to_do_and_that_works_as_do_the_page_and_the_profiles(compose, folder):
    compose.checkout.chmod(0o755)
    (compose.checkout / ".env").write_text("TRACKER_TOKEN='a $ecret'\nAGENTD_HOME=/elsewhere\n")
    compose.checkout.chmod(0o555)
    compose("up", "--detach")
    token = eventually(lambda: re.search(r"/\?token=\w+", compose("logs", "ui")), 90)[0]
    said = compose("logs", "--no-color", "ui")
    assert "actors work in an empty volume" in said
    example = re.search(r"no key: +docker compose exec (.*)", said)[1].split()
    assert "Formatter" in compose("exec", "-T", *example)

    folder.env["AGENTD_REDIS_URL"] = compose("exec", "-T", "redis", "agentd-redis-url")
    [listed] = json.loads(folder.agentd("ls", "--json"))
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{compose.env['AGENTD_UI_PORT']}{token}")
        page.get_by_text(listed["run_id"]).click()
        page.get_by_role("link", name="Result").click()
        expect(page.locator(".box .prose")).to_contain_text("Formatter")

    variables = "cat /proc/[0-9]*/environ 2>/dev/null; true"
    assert "TRACKER_TOKEN=a $ecret" in compose("exec", "-T", "worker", "sh", "-c", variables)
    looking = "steps: [{name: look, shell: 'env; cat /settings/.env /workspace/.env 2>&1 || true'}]"
    seen = folder.agentd("run", folder.write("look.yaml", looking))
    assert "No such file" in seen
    assert "$ecret" not in seen

    compose(*PROFILES, "up", "--detach")
    runner = compose(*PROFILES, "ps", "-q", "runner")
    eventually(lambda: inspect(runner, "{{.State.Health.Status}}") == "healthy", 90)
    command = "echo 'int main() { return 0; }' > a.c && gcc a.c && ./a.out && echo compiled"
    flow = folder.write(
        "c.yaml", json.dumps({"steps": [{"name": "c", "toolchain": "c", "shell": command}]})
    )
    assert folder.agentd("run", flow).strip() == "compiled"
    port = int(compose.env["AGENTD_PROMETHEUS_PORT"])
    eventually(lambda: "scripted" in get(port, "/api/v1/query?query=agentd_model_calls_total"), 90)
    for container in compose(*PROFILES, "ps", "-q").split():
        assert inspect(container, "{{.RestartCount}}") == "0"


def test_the_stack_gives_the_exact_answer_though_workers_are_killed_and_cut_off(compose, folder):
    user = os.getuid() or 1000
    os.chown(folder.path, user, -1)
    compose.env |= {"AGENTD_WORKSPACE": str(folder.path), "AGENTD_USER": f"{user}:{user}"}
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


def test_the_kubernetes_manifests_run_the_images_commands_with_limits_probes_and_a_policy():
    manifests = Path(REPOSITORY, "deploy/kubernetes")
    names = yaml.safe_load((manifests / "kustomization.yaml").read_text())["resources"]
    objects = [
        each for name in names for each in yaml.safe_load_all((manifests / name).read_text())
    ]
    pods = [each["spec"]["template"] for each in objects if "template" in each["spec"]]
    [closed] = [each["spec"] for each in objects if each["metadata"]["name"] == "agentd"]
    assert len(pods) == 4
    for pod in pods:
        [container] = pod["spec"]["containers"]
        assert (REPOSITORY / "deploy/bin" / container["args"][0]).exists()
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert pod["spec"].get("hostUsers", True)  # a user namespace cannot mount NFS
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert container.keys() >= {"readinessProbe", "livenessProbe"}
        assert closed["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
