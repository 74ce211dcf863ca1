"""`agentd ui`, in a real browser."""

import http.client
import json
import signal
import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import CHROMIUM, chromium, start_ui
from support.model import MODEL, WAIT, Say, bash, by_task, call, in_turn
from support.processes import eventually, free_port, processes_naming

MARKUP = "<img src=x onerror=alert(1)><b>bold"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


@pytest.fixture
def page():
    """Playwright's event loop ends with each test, since other tests bring their own."""
    with chromium() as browser:
        page, errors, hosts = browser.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
    assert errors == []
    assert hosts == {"127.0.0.1"}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_live_run_is_followed_to_its_diff_and_markup_stays_text(either_mode, model, page):
    folder, gate, file = either_mode, threading.Event(), f"{MARKUP}.txt"
    folder.write(file, "old line\n")
    edit = call("edit", path=file, old="old line", new=MARKUP)
    model.script = by_task(
        ROOT=[[call("create", name="fixer", task="FIX"), WAIT], MARKUP],
        FIX=[edit, Say(f"Halfway {MARKUP}", until=gate, writes_first=True)],
    )
    page.goto(start_ui(folder)[0])
    expect(page.get_by_text("There are no runs yet.")).to_be_visible()
    running = folder.start("run", folder.task("ROOT", name=MARKUP), "--quiet")
    page.locator(".row", has_text=MARKUP).click()
    fixer = page.locator(".row", has_text="fixer")
    expect(fixer.locator(".writing")).to_have_text(f"Halfway {MARKUP}")
    expect(page.locator(".row").first.locator(".timeline .actors")).to_be_visible()

    for key in ("j", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".panel .removed")).to_have_text("-old line")
    expect(page.locator(".panel .added")).to_have_text(f"+{MARKUP}")
    assert page.locator("img[src=x]").count() == 0
    gate.set()
    folder.finish(running)
    page.reload()  # as whoever is sent the link would see it
    expect(page.locator(".panel .entry").last).to_contain_text("Halfway")
    page.keyboard.press("Escape")
    expect(page.locator(".panel")).to_have_count(0)

    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".file code")).to_have_text(file)
    expect(page.locator(".file .added")).to_have_text(f"+{MARKUP}")
    page.get_by_role("link", name="Result").click()
    expect(page.locator(".box .prose")).to_have_text(MARKUP)


def test_items_are_sorted_and_filtered_and_only_those_in_view_are_drawn(folder, model, page):
    model.script = by_task(
        N77x=[Say("no", stop="refusal")], N200x=[Say("dear", tokens=900)], N=["ok"]
    )
    step = (
        "{name: each, for_each: '${{ range(300) }}', prompt: 'N${{ item }}x', on_failure: continue}"
    )
    flow = folder.write("f.yaml", f"model: {MODEL}\nsteps: [{step}]")
    run_id = folder.run(flow, "--cost-limit", "500")["run_id"]
    page.goto(f"{start_ui(folder)[0]}#run={run_id}")
    page.locator(".row", has_text="299 completed, 1 failed").click()
    items = page.locator(".of-items .row > :nth-child(2)")
    expect(items.first).to_have_text("0")
    assert items.count() < 200
    page.locator(".list").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(items.last).to_have_text("299")

    page.get_by_role("link", name="Cost").click()
    expect(items.first).to_have_text("200")
    page.get_by_role("link", name="Item", exact=True).click()
    expect(items.nth(2)).to_have_text("2")
    page.get_by_role("link", name="Failed 1").click()
    expect(items).to_have_text(["77"])


def test_the_inbox_takes_a_paused_run_to_its_end(either_mode, model, page):
    folder, long = either_mode, "line\n" * 3000 + "the very end"
    model.script = in_turn(
        bash("echo no > denied.txt"),
        call("write", path="approved.txt", content=long),
        [call("send", to="human", payload="Which one?"), WAIT],
        "done",
    )
    task = folder.task(approve=["write", "bash"])
    run_id = folder.run(task, "--cost-limit", "0.001", code=3)["run_id"]
    page.goto(start_ui(folder)[0])
    page.get_by_label("New cost limit").fill("lots")
    press(page, "Add money")
    expect(page.get_by_role("alert")).to_contain_text("is not an amount")
    page.get_by_label("New cost limit").fill("7")
    press(page, "Add money")

    page.get_by_label("Reason").fill("Not that.")
    page.get_by_label("Reason").press("Enter")
    expect(page.locator(".card dd").last).to_contain_text("the very end")
    press(page, "Approve")
    page.get_by_label("Your answer").fill("The blue one.")
    press(page, "Answer")
    expect(page.locator(".row .badge")).to_have_text("completed")

    assert folder.all_events(run_id)[-1]["result"] == "done"
    assert folder.events(run_id, "run_resume")[0]["cost_limit"] == 7
    assert folder.read("approved.txt") == long
    assert not (folder.path / "denied.txt").exists()
    assert "Not that." in model.requests[-1].heard
    assert "The blue one." in model.requests[-1].heard


def test_the_page_recovers_its_connection_and_leaves_its_runs_to_be_resumed(folder, model, page):
    gate, port = threading.Event(), free_port()
    folder.env["AGENTD_UI_TOKEN"] = "the-same-after-a-restart"
    model.script = in_turn(bash("true"), Say(bash("echo again"), until=gate))
    run_id = folder.run(folder.task(approve=["bash"]), code=3)["run_id"]
    address, server = start_ui(folder, port)
    page.goto(address)
    press(page, "Approve")
    eventually(lambda: model.open)
    assert processes_naming(f"{run_id}.sock")
    server.send_signal(signal.SIGINT)
    expect(page.get_by_text("The connection is lost.")).to_be_visible()
    eventually(lambda: "Interrupting" in folder.log.read_text())
    gate.set()
    assert server.wait(40) == 0
    assert folder.events(run_id, "run_pause")[-1]["unconfirmed_usd"] == 0

    start_ui(folder, port)
    expect(page.get_by_text("The connection is lost.")).to_have_count(0)
    press(page, "Resume")
    expect(page.locator(".card dd")).to_have_text("echo again")
    eventually(lambda: not processes_naming(f"{run_id}.sock"))  # the page lets go of its Redis
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator(".card", has_text="echo again").get_by_text("Cancel run").click()
    expect(page.locator(".row .badge")).to_have_text("cancelled")


def test_the_server_wants_its_token_its_host_and_its_origin(folder, model):
    model.script = in_turn(bash("true"), "done")
    run_id = folder.run(folder.task(approve=["bash"]), code=3)["run_id"]
    address = urlsplit(start_ui(folder)[0])
    token, cancel = address.query, json.dumps({"action": "cancel", "run": run_id})

    def status(path, body=None, **headers):
        connection = http.client.HTTPConnection(address.netloc, timeout=40)
        connection.request("POST" if body else "GET", path, body, headers)
        return connection.getresponse().status

    for path in ("/", "/frames", "/changes", "/conversation", "/?token=wrong", "/?token=%ff"):
        assert status(path) == 401
    assert status("/actions", cancel) == 401
    assert status(f"/actions?{token}", cancel, Host="elsewhere.invalid") == 403
    assert status(f"/actions?{token}", cancel, Origin="http://127.0.0.1:1") == 403
    assert status(f"/actions?{token}", cancel, Origin="null") == 403
    assert status(f"/frames?{token}&run=../x") == 400
    assert status(f"/actions?{token}", "{") == 400
    assert folder.events(run_id)[-1]["type"] == "run_pause"
    assert status(f"/actions?{token}", cancel, Origin=f"http://{address.netloc}") == 200
    assert folder.all_events(run_id)[-1]["status"] == "cancelled"

    folder.agentd("ui", "--port", str(address.port), code=2)
    assert "Choose another --port" in folder.stderr
