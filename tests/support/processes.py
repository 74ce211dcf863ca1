"""Real processes: Redis, and the `agentd` command in a user's folder."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import redis

from support.invariants import check_events
from support.model import MODEL

AGENTD = str(Path(sys.executable).with_name("agentd"))
REPOSITORY = Path(__file__).parents[2]
KEY = "sk-test-not-a-real-key"


def eventually(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def processes_naming(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [int(path.parent.name)] * (word.encode() in path.read_bytes())
    return found


class RedisServer:
    def __init__(self, folder, *options):
        folder.mkdir(exist_ok=True)
        self.folder, self._options, self.port = folder, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(port=self.port, decode_responses=True, protocol=2, retry=None)
        self.start()

    def start(self):
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        listening = ["--bind", "127.0.0.1", "--port", str(self.port)]
        command = ["redis-server", *listening, *durable, *self._options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def url_of_a_limited_user(self):
        """Managed services often withhold these commands, INFO and SORT among them."""
        rights = ("on", ">secret", "~*", "&*", "+@all", "-@dangerous")
        self.client.execute_command("ACL", "SETUSER", "limited", *rights)
        return self.url.replace("//", "//limited:secret@")

    def kill(self):
        self.process.kill()
        self.process.wait()


def front_matter(body, **keys):
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in {"model": MODEL, **keys}.items())
    return f"---\n{''.join(lines)}---\n{body}\n"


class Folder:
    """A user's folder and shell."""

    def __init__(self, root, api_url):
        self.root, self.path, self._started = root, root / "work", []
        self.path.mkdir()
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("AGENTD", "ANTHROPIC"))
        }
        self.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": api_url}
        self.env["XDG_STATE_HOME"] = str(root / "state")
        self.env["PATH"] = f"{Path(AGENTD).parent}:{self.env['PATH']}"

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def task(self, body="Go.", **keys):
        return self.write("task.md", front_matter(body, **keys))

    def start(self, *arguments, **options):
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        defaults |= {"cwd": self.path, "env": self.env, "text": True, "start_new_session": True}
        self._started.append(subprocess.Popen([AGENTD, *arguments], **defaults | options))
        return self._started[-1]

    def service(self, *arguments, **options):
        self.log = self.root / f"{arguments[0]}-{len(self._started)}.log"
        with self.log.open("w") as log:
            return self.start(*arguments, stdout=log, stderr=log, **options)

    def finish(self, process, code=0, given=None, seconds=120):
        out, self.stderr = process.communicate(given, timeout=seconds)
        assert "Traceback" not in self.stderr, self.stderr
        assert process.returncode == code, self.stderr
        return out

    def agentd(self, *arguments, code=0):
        return self.finish(self.start(*arguments), code)

    def run(self, *arguments, code=0, command="run"):
        outcome = json.loads(self.agentd(command, *arguments, "--json", code=code))
        if code in (0, 1):
            check_events(self.all_events(outcome["run_id"]))
        return outcome

    def events(self, run_id="*", kind=None):
        files = sorted((self.path / "_/events").glob(f"{run_id}.jsonl"))
        events = [
            json.loads(line) for file in files for line in file.read_bytes().split(b"\n")[:-1]
        ]
        return [event for event in events if kind in (None, event["type"])]

    def all_events(self, run_id):
        eventually(lambda: self.events(run_id, "run_complete"))
        return self.events(run_id)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.path, text=True)

    def repository(self, files):
        """Makes the folder a repository with these files committed."""
        self.git("init", "-q", "-b", "main")
        self.write(".git/info/exclude", "task.md\nflow.yaml\n")
        for name, content in files.items():
            self.write(name, content)
        self.git("add", "-Af", *files)
        self.git("commit", "-qm", "first")

    def read(self, name):
        return (self.path / name).read_text()

    def close(self):
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
