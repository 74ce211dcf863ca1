"""A table goes in and a table comes out: `--input-file`, `save`, failed items and `--sample`."""

import asyncio
import csv
import fcntl
import io
import json
import os
import re
from pathlib import Path

import pytest

from agentd import AgentdError
from support.model import MODEL, Say

REFUSAL = Say("no", stop="refusal")


def said(request):
    return re.search(r"SAY (.*)", request.task)[1]


def rows_of(folder, name):
    return [json.loads(line) for line in folder.read(name).splitlines()]


def test_a_table_goes_in_and_comes_out_and_retry_mends_its_rows(either_mode, model):
    folder, replies = either_mode, {"a": "=1+1", "b": REFUSAL, "c": 'é, "x"\ny', "d": "-5"}
    model.script = lambda request: replies[said(request)]
    folder.write("in.csv", "\ufeffword;n\r\na;1\r\nb;2\r\nc;3\r\nd;4\r\n")
    folder.write("out.csv", "mine")
    flow = f"""model: {MODEL}
inputs: {{rows: null}}
steps:
- {{name: s, for_each: inputs.rows, prompt: "SAY ${{{{ item.word }}}}", on_failure: continue, save: out.csv}}"""

    def table():
        return list(csv.reader(io.StringIO(folder.read("out.csv").removeprefix("\ufeff"))))

    first = folder.run(folder.write("flow.yaml", flow), "--input-file", "rows=in.csv")
    assert (first["failed_items"], first["changed_files"]) == (1, ["out.csv"])
    assert "1 item failed" in folder.stderr
    assert table()[:3] == [
        ["item", "status", "result", "reason"],
        ['{"word": "a", "n": "1"}', "completed", "'=1+1", ""],
        ['{"word": "b", "n": "2"}', "failed", "", "refusal"],
    ]
    replies["b"] = "mended"
    second = folder.run(first["run_id"], command="retry")
    assert (second["failed_items"], second["model_calls"]) == (0, 1)
    assert [row[2] for row in table()[2:]] == ["mended", 'é, "x"\ny', "-5"]
    folder.agentd("undo", second["run_id"])
    folder.agentd("undo", first["run_id"])
    assert folder.read("out.csv") == "mine"


def test_a_sample_projects_nested_and_chained_steps(folder, model):
    model.script = lambda request: "ok"
    folder.write("inner.yaml", "steps: [{name: i, for_each: 'range(6)', prompt: Go.}]")
    flow = f"""model: {MODEL}
tools: []
steps:
- {{name: once, prompt: Go., needs: []}}
- {{name: outer, for_each: 'range(4)', run: inner.yaml, needs: []}}
- {{name: again, for_each: steps.outer.result, prompt: Go.}}"""
    whole = folder.run(folder.write("flow.yaml", flow))
    sample = folder.run("flow.yaml", "--sample", "2")
    assert (whole["model_calls"], whole["projected_usd"]) == (1 + 24 + 4, None)
    assert sample["model_calls"] == 1 + 4 + 2
    assert sample["projected_usd"] == pytest.approx(whole["cost_usd"], rel=0.05)
    assert "would cost about" in folder.stderr


async def test_submit_takes_a_sample(stack, model):
    model.script = lambda request: "ok"
    steps = "steps: [{name: a, for_each: 'range(6)', prompt: Go., tools: [], save: a.ndjson}]"
    stack.folder.write("flow.yaml", f"model: {MODEL}\n{steps}")
    file = stack.folder.path / "flow.yaml"
    outcome = await stack.outcome(await stack.client.submit(file, sample=2))
    assert outcome.projected_usd == pytest.approx(3 * outcome.cost_usd, rel=0.05)
    assert [row["item"] for row in rows_of(stack.folder, "a.ndjson")] == [0, 1]
    with pytest.raises(AgentdError, match="at least 1"):
        await stack.client.submit(file, sample=-1)


@pytest.mark.parametrize(("path", "cause"), [("old.csv", "not UTF-8"), ("a.XLSX", "workbook")])
async def test_a_save_that_cannot_work_is_refused_before_any_call(stack, path, cause):
    (stack.folder.path / "old.csv").write_bytes("café".encode("cp1252"))
    with pytest.raises(AgentdError, match=cause):
        await stack.flow(f"steps: [{{name: a, prompt: Go., save: {path}}}]")


def test_a_sample_does_not_multiply_the_writing_of_the_cache(folder, model):
    model.script = lambda request: "ok"
    folder.task("Long instructions. " * 2000, tools=[])
    folder.write("flow.yaml", "steps: [{name: s, for_each: 'range(30)', run: task.md}]")
    sample = folder.run("flow.yaml", "--sample", "3")
    folder.task("Other instruction. " * 2000, tools=[])
    assert sample["projected_usd"] == pytest.approx(folder.run("flow.yaml")["cost_usd"], rel=0.05)


def test_reuse_goes_through_saves_and_placeholders(folder, model):
    model.script = lambda request: "ok"
    folder.write(".claude/commands/c.md", "Judge !`cat $0`.")
    folder.write(
        "flow.yaml",
        "steps: [{name: s, for_each: [a, b], run: .claude/commands/c.md, save: o.jsonl}]",
    )
    folder.write("a", "one")
    folder.write("b", "two")
    folder.run("flow.yaml")
    folder.write("b", "EDITED")
    assert folder.run("flow.yaml", "--reuse", "last")["reused_calls"] == 1
    assert ["EDITED" in request.task for request in model.requests[2:]] == [True]


def test_a_run_on_a_branch_saves_and_reads_in_its_own_copy(folder, model):
    model.script = lambda request: "ok"
    folder.repository({"a.txt": "COMMITTED", ".claude/commands/c.md": "Judge @a.txt"})
    folder.git("config", "user.name", "Test")
    folder.git("config", "user.email", "test@localhost")
    folder.write("a.txt", "EDITED")
    flow = "steps: [{name: s, run: .claude/commands/c.md, isolation: worktree, save: o.txt}]"
    folder.run(folder.write("flow.yaml", flow), "--branch", "work")
    assert "COMMITTED" in model.requests[0].task
    assert folder.git("show", "work:o.txt") == "ok\n"
    assert not (folder.path / "o.txt").exists()


async def test_a_save_that_a_crash_cuts_off_is_written_again(idle_stack):
    stack = idle_stack
    flow = stack.folder.write("flow.yaml", "steps: [{name: s, shell: echo paid, save: out/o.txt}]")
    stack.folder.write("out/o.txt", "old")
    await stack.add_worker()
    lock = os.open(stack.folder.path / "out", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)  # `write` waits for this
    run = await stack.client.submit(stack.folder.path / flow)
    async for event in run.events():
        if event["type"] == "tool_call" and event["tool"] == "write":
            break
    killing = asyncio.create_task(stack.kill_workers())
    await asyncio.sleep(0)
    os.close(lock)
    await killing
    stack.folder.write("out/o.txt", "torn")
    await stack.add_worker()
    assert (await stack.outcome(run)).status == "completed"
    assert [event["tool"] for event in stack.of_type("tool_call")] == ["bash", "write", "write"]
    assert stack.folder.read("out/o.txt") == "paid\n"


async def test_a_later_step_sees_each_result_beside_its_item(stack, model):
    model.script = lambda request: REFUSAL if "SAY bee" in request.task else "true"
    await stack.flow("""steps:
      - {name: check, for_each: [ant, bee], prompt: "SAY ${{ item }}", on_failure: continue}
      - {name: report, prompt: REPORT}
      - {name: fix, needs: check, for_each: steps.check.result, if: item == 'true', prompt: FIX}""")
    [report], [fix] = model.asked("REPORT"), model.asked("FIX")
    assert '[{"item": "ant", "result": "true"}, {"item": "bee", "status": "failed"' in report.task
    assert "ant" in fix.task.split()
    assert "bee" not in fix.task


async def test_a_later_step_finds_the_file_and_retry_leaves_its_edits(stack):
    await stack.flow("""inputs: {name: notes}
steps:
      - {name: draft, shell: echo draft, save: "out/${{ inputs.name }}.md"}
      - {name: edit, shell: echo edited >> out/notes.md}
      - {name: data, shell: "echo '[{\\"a\\": 1}]'", output_schema: {}, save: data.jsonl}
      - {name: check, shell: test -f ok}""")
    stack.folder.write("ok", "")
    assert (await stack.outcome(await stack.last.retry())).status == "completed"
    assert stack.folder.read("out/notes.md") == "draft\nedited\n"
    assert rows_of(stack.folder, "data.jsonl") == [{"a": 1}]


async def test_the_rows_that_were_paid_for_are_saved_when_an_item_stops_the_run(stack, model):
    model.script = lambda request: REFUSAL if said(request) == "b" else "ok"
    outcome = await stack.flow(
        "steps: [{name: s, for_each: [a, b, c], max_parallel: 1, prompt: 'SAY ${{ item }}', save: o.jsonl}]"
    )
    assert (outcome.status, outcome.failed_items) == ("failed", 1)
    statuses = [row["status"] for row in rows_of(stack.folder, "o.jsonl")]
    assert statuses == ["completed", "failed", "cancelled"]


async def test_save_obeys_files_and_loses_no_result(stack):
    flow = """capabilities: {files: [{path: ., mode: read-only}, {path: out, mode: read-write}]}
steps: [{name: s, shell: echo paid, save: "%s"}]"""
    os.truncate(stack.folder.path / stack.folder.write("out/large", ""), 60_000_000)
    for path in ("x.txt", "../x.txt", "out/.env", "out/", "out/large"):
        with pytest.raises(AgentdError, match="save: "):
            await stack.flow(flow % path)
    outcome = await stack.flow(flow % "${{ 'x' }}.txt")
    assert "x.txt is read-only" in outcome.reason
    assert not (stack.folder.path / "x.txt").exists()
    aside = Path(re.search(r"are in (\S+)\.", outcome.reason)[1])
    assert aside.read_text() == "paid\n"
    assert aside.stat().st_mode & 0o077 == 0
    assert outcome.changed_files == ()
    assert (await stack.flow(f"steps: [{{name: s, shell: cat {aside}}}]")).status == "failed"


@pytest.mark.parametrize(
    ("keys", "later", "status"),
    [
        (", save: o.jsonl", "shell: wc -l < o.jsonl", "completed"),
        (", save: o.jsonl", "prompt: Sum up.", "failed"),
        ("", "shell: 'true'", "failed"),
    ],
)
async def test_results_past_the_limit_are_all_written(stack, keys, later, status):
    outcome = await stack.flow(f"""steps:
      - {{name: s, for_each: 'range(10)', max_parallel: 2, shell: printf %3800000s x{keys}}}
      - {{name: later, {later}}}""")
    assert outcome.status == status
    name = (
        re.search(r"32 MB. They are in (\S+)\.", outcome.reason)[1] if outcome.reason else "o.jsonl"
    )
    assert [len(row["result"]) for row in rows_of(stack.folder, name)] == [3_800_000] * 10


@pytest.mark.parametrize("keys", ["", ", isolation: worktree"])
async def test_retry_reaches_the_failed_items_of_a_completed_inner_workflow(stack, model, keys):
    broken = {"2b"}
    model.script = lambda request: REFUSAL if said(request) in broken else said(request)
    stack.folder.write(
        "inner.yaml",
        """inputs: {n: null}
steps: [{name: i, for_each: [a, b], prompt: "SAY ${{ inputs.n }}${{ item }}", on_failure: continue}]""",
    )
    outcome = await stack.flow(
        "steps: [{name: o, for_each: [1, 2], run: inner.yaml, with: {n: '${{ item }}'}"
        + keys
        + "}]"
    )
    assert (outcome.status, outcome.failed_items) == ("completed", 1)
    broken.clear()
    outcome = await stack.outcome(await stack.last.retry())
    assert outcome.result == [["1a", "1b"], ["2a", "2b"]]
    assert (outcome.model_calls, outcome.failed_items) == (1, 0)
