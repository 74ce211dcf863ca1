"""`watch`, `ls` and `show`."""

import json
import re
import threading

from agentd.actors.money import usd
from support.model import WAIT, Say, bash, by_task, call, in_turn
from support.processes import eventually
from support.terminal import Terminal

HOSTILE = "[bold red]x[/] \x1b]0;title\x07\x9b2J\u202e"


def branches(gate):
    children = [call("create", task=word, name=word.lower()) for word in ("QUICK", "SLOW")]
    return by_task(
        ROOT=[[*children, WAIT], HOSTILE],
        QUICK=[call("become", prompt="Be brief."), "-", HOSTILE],
        SLOW=[Say("late", until=gate)],
    )


def test_the_live_view_follows_a_run_and_leaves_its_tree_with_true_totals(either_mode, model):
    folder, gate = either_mode, threading.Event()
    model.script = branches(gate)
    process = folder.start("run", folder.task("ROOT"), "--quiet")
    eventually(lambda: folder.events(kind="actor_complete"))
    with Terminal(folder, "watch") as terminal:
        text = terminal.expect("waits for 1 result", "calling the model", "✓ quick-", "became")
        assert (
            "of $5.00" in text and "Be brief." in text and re.search(r"quick-\w+ → task-\w+", text)
        )
        terminal.resize(160, 30)
        terminal.expect("BEHAVIOR")
        gate.set()
        assert terminal.wait() == 0
        folder.finish(process)
        calls = [e for e in folder.all_events(folder.events()[0]["run_id"]) if "usage" in e]
        assert (
            f"3/3 done · {len(calls)} calls" in terminal.text and "[bold red]x[/]" in terminal.text
        )
        assert f"{usd(sum(e['cost_usd'] for e in calls))} of $5.00" in terminal.text
    assert b"\x1b]0;" not in terminal.raw and "\x9b".encode() not in terminal.raw


def test_run_shows_the_view_at_a_terminal_and_honours_no_color(folder, model):
    gate = threading.Event()
    model.script = branches(gate)
    with Terminal(folder, "run", folder.task("ROOT"), NO_COLOR="1") as terminal:
        terminal.expect("waits for 1 result")
        gate.set()
        assert terminal.wait() == 0
        assert re.search(r"cache saved \$.* 6 calls · 3 actors · [\d.]+s", terminal.text)
    assert not re.search(rb"\x1b\[[\d;]*\b3\d[\d;]*m|\x1b]0;", terminal.raw)


def test_the_view_shows_what_is_being_written_and_the_recent_calls(either_mode, model):
    folder, gate = either_mode, threading.Event()
    command = (
        r"printf 'first\n\033[31m%s\033[0m\n' $((6 * 7))-tests; until [ -e go ]; do sleep 0.1; done"
    )
    reply = Say("Earlier words.\nThe latest words" + HOSTILE, until=gate, writes_first=True)
    model.script = in_turn(
        ["Looking around.", call("read", path="absent.txt")], bash(command), reply
    )
    with Terminal(folder, "run", folder.task(), columns=100) as running:
        running.expect("▸ 42-tests", "✗ read absent.txt")
        folder.write("go", "")
        with Terminal(folder, "watch", columns=100) as watching:
            text = watching.expect("▸ The latest words", "· bash printf")
            assert re.search(r"calling the model [\d.]+s", text)
            gate.set()
            assert running.wait() == watching.wait() == 0
    assert b"\x1b]0;" not in running.raw + watching.raw
    assert folder.events(kind="model_call")[0]["text"] == "Looking around."


def test_a_run_goes_on_while_its_terminal_takes_no_output(folder, model):
    """As after Ctrl-S, or behind an ssh connection that hangs."""
    gate = threading.Event()
    model.script = in_turn(Say(bash("sleep 1"), until=gate), "done")
    with Terminal(folder, "run", folder.task()) as terminal:
        terminal.expect("calling the model")
        with terminal.stopped():
            gate.set()
            eventually(lambda: folder.events(kind="run_complete"))
        assert terminal.wait() == 0
        assert "done" in terminal.text


def test_others_go_on_while_a_long_question_fills_a_terminal_that_nobody_reads(folder, model):
    model.script = by_task(
        ROOT=[[call("create", task="ASKS"), call("create", task="WORKS"), WAIT]],
        ASKS=[call("write", path="long.txt", content="a line\n" * 20_000)],
        WORKS=[bash("sleep 1"), "worked"],
    )
    with Terminal(folder, "run", folder.task("ROOT", approve=["write"])) as terminal:
        eventually(lambda: folder.events(kind="actor_complete"))
        terminal.expect("Allow it?")


def test_live_text_is_published_only_while_somebody_listens(cluster, redis, model):
    def count(command):
        return redis.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)

    model.script = in_turn(Say("Some words", until=threading.Event(), writes_first=True))
    cluster.service("worker")
    cluster.agentd("run", cluster.task(), "--detach")
    eventually(lambda: count("pubsub|numsub"))
    published, looks = count("publish"), count("pubsub|numsub")
    eventually(lambda: count("pubsub|numsub") >= looks + 2)
    assert count("publish") == published
    with Terminal(cluster, "watch") as terminal:
        terminal.expect("▸ Some words")


def test_a_runner_publishes_the_output_of_its_commands(cluster):
    cluster.service("worker")
    cluster.service("runner", "--toolchain", "c")
    steps = "steps: [{name: build, toolchain: c, shell: 'echo $((6 * 7))-files; sleep 100'}]"
    cluster.agentd("run", cluster.write("f.yaml", steps), "--detach")
    with Terminal(cluster, "watch") as terminal:
        terminal.expect("▸ 42-files")


def test_off_a_terminal_a_large_step_gives_counts_and_its_failures(folder, model):
    model.script = by_task(N77x=[Say("no", stop="refusal")], N=["ok"])
    steps = "steps: [{name: each, for_each: '${{ range(200) }}', prompt: 'N${{ item }}x', on_failure: continue}]"
    folder.run(folder.write("f.yaml", steps), "--cost-limit", "500")
    for log in (folder.stderr, folder.agentd("watch")):
        assert "each (200 items): 199 completed, 1 failed · $" in log
        assert re.search(r"failed: refusal.* \(item: 77\)", log)
        assert len(re.findall(r"(?m)^\d\d:", log)) < 30
    assert len(folder.agentd("watch", "--plain").splitlines()) > 600


def test_a_large_run_folds_but_keeps_failures_and_blocked_actors_in_view(folder, model):
    ask = [call("send", to="human", payload="?"), WAIT]
    model.script = by_task(N333=[Say("no", stop="refusal")], N444=[ask], N=["ok"])
    steps = "steps: [{name: s, for_each: '${{ range(500) }}', prompt: 'N${{ item }}', on_failure: continue}]"
    folder.agentd("run", folder.write("f.yaml", steps), "--quiet", "--cost-limit", "50", code=3)
    with Terminal(folder, "watch") as terminal:
        assert terminal.wait() == 3
        assert all(words in terminal.text for words in ("failed: refusal", "waits for a person"))
        assert re.search(r"… 49\d more: 49\d completed", terminal.text)


def test_watch_of_an_actor_shows_its_subtree_and_ends_with_it(either_mode, model):
    folder, model.script = either_mode, branches(threading.Event())
    folder.start("run", folder.task("ROOT"))
    eventually(lambda: len(folder.events(kind="actor_create")) == 3)
    shown = folder.agentd("watch", "qui")
    assert "Be brief." in shown and "slow-" not in shown and "\x1b" not in shown


def test_ls_and_show_of_a_finished_run(either_mode, model):
    folder, gate = either_mode, threading.Event()
    gate.set()
    model.script = branches(gate)
    outcome = folder.run(folder.task("ROOT"))
    [listed] = json.loads(folder.agentd("ls", "--json"))
    assert all(listed[key] == outcome[key] for key in ("run_id", "status", "cost_usd", "actors"))
    shown = folder.agentd("show", "quick")
    assert all(
        words in shown for words in ("◀ task from", "▶ calls become", "◇ new behavior", "Be brief.")
    )
    assert "\x1b" not in shown
    assert json.loads(folder.agentd("show", "quick", "--json"))["behavior"]["prompt"] == "Be brief."
    assert json.loads(folder.agentd("show", "run", "--json"))["result"] == HOSTILE
    diagram = folder.agentd("show", outcome["run_id"], "--mermaid")
    assert diagram.count("->>") == 7 and "[bold" not in diagram and "Note over" in diagram
    folder.run("task.md")
    folder.agentd("show", "quick", code=2)
    assert "could be" in folder.stderr


def test_a_torn_last_line_and_a_closed_pipe_are_no_errors(folder, model):
    model.script = in_turn("ok")
    run_id = folder.run(folder.task())["run_id"]
    with (folder.path / f"_/events/{run_id}.jsonl").open("a") as file:
        file.write('{"seq": 9')
    assert "completed" in folder.agentd("ls") and "completed" in folder.agentd("watch")
    for arguments in (["watch"], ["run", "task.md"]):
        process = folder.start(*arguments)
        process.stdout.close()
        process.wait(60)
        assert "Error" not in process.stderr.read()
