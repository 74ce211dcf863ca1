"""The Python examples work with no key."""

import json
import shutil
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from support.processes import REPOSITORY, eventually, free_port


def copy_example(folder, name):
    shutil.copytree(REPOSITORY / "examples" / name, folder.path, dirs_exist_ok=True)
    folder.env |= {"ANTHROPIC_API_KEY": "", "SCRIPT": "script.yaml"}


def test_the_ticket_service_is_restarted_while_an_approval_waits(folder, python):
    def ask(method, path, **body):
        url, headers = f"http://127.0.0.1:{port}{path}", {"Content-Type": "application/json"}
        request = Request(url, json.dumps(body).encode(), headers, method=method)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)

    def is_up():
        with suppress(OSError):
            return ask("GET", "/openapi.json")

    def start():
        service = python("-m", "uvicorn", "service:app", "--port", str(port))
        eventually(is_up)
        return service

    copy_example(folder, "ticket-service")
    port, first = free_port(), "/customers/ada/messages/1"
    service = start()
    paused = ask("PUT", first, text="Order 7 never came.")
    [approval] = paused["waiting"]
    assert (approval["tool"], approval["input"]) == ("refund", {"id": 7})
    service.kill()
    service.wait()
    start()
    assert ask("PUT", first, text="Order 7 never came.") == paused
    done = ask("POST", f"{first}/approvals/{approval['call_id']}?approved=true")
    assert done["verdict"]["refunded"] is True
    assert ask("PUT", first, text="Order 7 never came.") == done
    assert "five days" in ask("PUT", "/customers/ada/messages/2", text="When?")["verdict"]["reply"]
    with pytest.raises(HTTPError, match="409"):
        ask("PUT", first, text="Something else.")
    assert folder.read("refunds.log").count("ada 30") == 1


def test_the_fan_out_pays_again_only_for_a_file_that_changed(folder, python):
    copy_example(folder, "fan-out")
    folder.write("calc.py", "one = 1")
    assert "no test.\n3 calls" in folder.finish(python("audit.py", "script.yaml"))
    folder.write("calc.py", "one = 2")
    assert "no test.\n1 calls" in folder.finish(python("audit.py", "script.yaml"))
