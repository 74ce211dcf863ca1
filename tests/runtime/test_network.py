"""Commands and `fetch` reach the listed hosts and no others. Every server is our own, on loopback."""

import base64
import gzip
import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from support.documents import pdf
from support.model import WAIT, bash, by_task, call
from support.site import Site

HTML = {"Content-Type": "text/html"}


def fetch(url):
    return call("fetch", url=url)


@pytest.fixture
def site(folder):
    with Site(folder.root / "site") as site:
        site.pages["/"] = (200, {}, b"open page")
        yield site


@pytest.fixture
def closed(folder):
    with Site(folder.root / "closed", "127.0.0.1") as site:
        site.pages["/"] = (200, {}, b"closed page")
        yield site


async def test_only_listed_hosts_are_reached_and_a_refusal_is_an_event(use, stack, site, closed):
    with Site(site.folder) as other_port:
        site.pages["/away"] = (302, {"Location": other_port.url}, b"")
        site.pages["/moved"] = (301, {"Location": "/"}, b"")
        by_command, by_fetch, upload, *refused, directly = await use(
            bash(f"curl -sSL {site.url}/moved -H 'Host: other.example'"),
            fetch(f"{site.url}/moved"),
            bash(f"head -c 3000000 /dev/zero | curl -sS --data-binary @- {site.url}/post"),
            bash(f"curl -sSL {site.url}/away"),
            bash(f"curl -sS https://{other_port.host}"),
            fetch(f"{site.url}/away"),
            bash(f"curl -sS {closed.url}; curl -sS --noproxy '*' {other_port.url}"),
            capabilities={"network": [site.host]},
        )
    assert (by_command, upload) == ("open page", "got 3000000 bytes")
    assert by_fetch == f"[Redirected to {site.url}/]\nopen page"
    assert {visit.headers["Host"] for visit in site.visits} == {site.host}
    reason = f"{other_port.host} was refused, since it is not on the network list"
    assert [reason in text for text in refused] == [True] * 3
    assert [reason in event["text"] for event in stack.of_type("run_notice")] == [True] * 3
    assert directly.count("Failed to connect") == 2
    assert other_port.visits + closed.visits == []


async def test_a_private_address_is_reached_only_if_the_list_gives_it(use, closed):
    name = f"localhost:{closed.server_port}"
    calls = fetch(f"http://{name}"), bash(f"curl -sS --noproxy '' http://{name}")
    by_name = await use(*calls, capabilities={"network": [name]})
    with_all = await use(calls[0], fetch(closed.url), capabilities={"network": True})
    assert ["is a private address" in text for text in by_name + with_all] == [True] * 4
    assert closed.visits == []
    told = await use(
        *calls, bash(f"curl -sS {closed.url}"), capabilities={"network": [name, closed.host]}
    )
    assert told == ["closed page"] * 3


async def test_tls_goes_through_a_tunnel(use, folder):
    with Site(folder.root / "site", certificate=folder.path / "site.crt") as site:
        (site.folder / "large").write_bytes(bytes(5_000_000))
        downloads = (
            f"for n in 1 2 3; do curl -sS --cacert site.crt {site.url}/large | wc -c & done; wait"
        )
        trusted, untrusted = await use(
            bash(downloads), fetch(site.url), capabilities={"network": [site.host]}
        )
    assert trusted.split() == ["5000000"] * 3
    assert "certificate" in untrusted


async def test_pip_and_git_work_unchanged(use, folder, site):
    (site.folder / "tiny").mkdir()
    with zipfile.ZipFile(site.folder / "tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('installed')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    folder.repository({"a.txt": "cloned"})
    folder.git("clone", "-q", "--bare", ".", str(site.folder / "a.git"))
    subprocess.run(["git", "update-server-info"], cwd=site.folder / "a.git", check=True)
    install = f"{sys.executable} -m pip install -q -t /tmp/p -i {site.url} tiny 2>/dev/null"
    told = await use(
        bash(f"{install} && {sys.executable} /tmp/p/tiny.py"),
        bash(f"git clone -q {site.url}/a.git /tmp/a && cat /tmp/a/a.txt"),
        capabilities={"network": [site.host]},
    )
    assert told == ["installed", "cloned"]


def archive(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
async def test_npm_works_unchanged(use, site):
    package = {"name": "tiny", "version": "1.0.0"}
    site.pages["/t.tgz"] = (200, {}, archive({"package/package.json": json.dumps(package)}))
    versions = {"1.0.0": package | {"dist": {"tarball": f"{site.url}/t.tgz"}}}
    site.pages["/tiny"] = (200, {}, json.dumps({"name": "tiny", "versions": versions}).encode())
    install = f"npm install -s --no-audit --no-update-notifier --registry {site.url} tiny"
    told = await use(
        bash(f"cd /tmp && {install} && ls node_modules"), capabilities={"network": [site.host]}
    )
    assert told == ["tiny"]


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
async def test_cargo_works_unchanged(use, folder, site):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = archive({"tiny-1.0.0/Cargo.toml": manifest.format("tiny"), "tiny-1.0.0/src/lib.rs": ""})
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    site.pages["/config.json"] = (200, {}, json.dumps({"dl": site.url}).encode())
    site.pages["/ti/ny/tiny"] = (200, {}, json.dumps(entry).encode())
    site.pages["/tiny/1.0.0/download"] = (200, {}, crate)
    folder.write(
        "Cargo.toml",
        manifest.format("own") + '[dependencies]\ntiny = {version = "1", registry = "ours"}',
    )
    folder.write(".cargo/config.toml", f'[registries.ours]\nindex = "sparse+{site.url}/"')
    folder.write("src/lib.rs", "")
    [told] = await use(bash("cargo fetch"), capabilities={"network": [site.host]})
    assert "Downloaded tiny" in told


async def test_the_machines_own_proxy_is_used(use, site, monkeypatch):
    name = ".".join(["a" * 60] * 5) + ".invalid"  # too long for DNS, so no resolver is ever asked
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", f"http://me:word@{site.host}")
    site.pages[f"http://{name}/?q=%2F"] = site.pages[f"http://{name}/"] = (200, {}, b"proxied")
    site.pages[f"{name}:443"] = (403, {}, b"")
    *plain, tunnel, unlisted = await use(
        bash(f"curl -sS 'http://{name}/?q=%2F'"),
        fetch(f"http://{name}/"),
        fetch(f"https://{name}/"),
        bash(f"curl -sS https://{name}/; curl -sS http://b.{name}/; env"),
        capabilities={"network": [name]},
    )
    assert plain == ["proxied"] * 2
    assert sorted(visit.command for visit in site.visits) == ["CONNECT", "CONNECT", "GET", "GET"]
    token = base64.b64encode(b"me:word").decode()
    assert {visit.headers["Proxy-Authorization"] for visit in site.visits} == {f"Basic {token}"}
    assert "me:word" not in tunnel + unlisted


async def test_fetch_gives_markdown_and_says_what_it_cannot_give(use, site):
    page = "<meta charset=latin-1><title>Café</title><script>x()</script><h1>a_b</h1><ul><li><a href=b>c</a><li>d</ul>"
    site.pages["/a/"] = (200, HTML, page.encode("latin-1"))
    site.pages["/a.pdf"] = (200, {}, pdf("One", "Two"))
    site.pages["/gone"] = (404, HTML, b"<p>Not here")
    site.pages["/loop"] = (302, {"Location": "/loop"}, b"")
    site.pages["/local"] = (302, {"Location": "file:///a.txt"}, b"")
    site.pages["/zip"] = (200, {}, b"PK\0\0")
    site.pages["/huge"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(51 * 2**20), 1))
    paths = ("a/", "a.pdf#page=2", "gone", "loop", "local", "zip", "huge")
    markdown, second, *errors = await use(
        *(fetch(f"{site.url}/{path}") for path in paths), capabilities={"network": [site.host]}
    )
    assert markdown == f"Café\n\n# a_b\n\n- [c]({site.url}/a/b)\n- d"
    assert second == "[Page 2 of 2]\nTwo"
    causes = ("HTTP 404.\nNot here", "10 redirects", "not an http", "not text", "50 MB")
    for text, cause in zip(errors, causes, strict=True):
        assert text.startswith("! ")
        assert cause in text


@pytest.mark.parametrize(("network", "offered"), [(False, False), ([], False), (True, True)])
async def test_fetch_is_offered_only_with_a_network(stack, model, network, offered):
    await stack.run(capabilities={"network": network})
    assert ("fetch" in model.requests[0].tools) == offered


def test_resume_allows_a_host_to_all_who_did_not_choose_their_network(folder, model, site, closed):
    ask = [call("send", to="human", payload="May I?"), WAIT]
    model.script = by_task(Ask=[ask, "done"])
    steps = [{"name": "ask", "prompt": "Ask"}]
    command = f"curl -s {closed.url} || true; curl -s {site.url} || true"
    steps += [{"name": "a", "shell": command}]
    steps += [{"name": "b", "shell": command, "capabilities": {"network": False}}]
    steps += [
        {
            "name": "both",
            "shell": "echo $A/$B",
            "env": {"A": "${{ steps.a.result }}", "B": "${{ steps.b.result }}"},
        }
    ]
    flow = folder.write("flow.yaml", json.dumps({"model": "sonnet", "steps": steps}))
    run_id = folder.run(flow, "--allow-host", closed.host, code=3)["run_id"]
    folder.agentd("send", model.requests[0].identity(), "Yes.")
    folder.agentd("resume", run_id, "--allow-host", site.url, code=2)
    assert "is no host" in folder.stderr
    outcome = folder.run(run_id, "--allow-host", site.host, command="resume")
    assert outcome["result"] == "closed pageopen page/"


@pytest.mark.parametrize(("keys", "is_told"), [({"tools": "fetch"}, True), ({}, False)])
def test_a_file_that_names_fetch_is_told_that_it_has_no_network(folder, keys, is_told):
    printed = folder.agentd("check", folder.task(**keys)) + folder.stderr
    assert ("--allow-host" in printed) == is_told
