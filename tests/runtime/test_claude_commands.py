"""The commands and files that a Claude Code file names, and the commands that it allows."""

import pytest

from support.model import MODEL, call, in_turn


@pytest.fixture
def submit(stack):
    async def submit(front, body="Go.", **options):
        name = stack.folder.write(".claude/commands/c.md", f"---\n{front}\n---\n{body}\n")
        return await stack.client.submit(stack.folder.path / name, model=MODEL, **options)

    return submit


async def test_commands_and_files_are_filled_in_before_the_first_call(stack, model, submit):
    stack.folder.write("notes.txt", "THE-NOTES")
    stack.folder.write(".env", "THE-SECRET")
    model.script = in_turn(call("glob", pattern="*"), "done")
    body = "Sum: !`expr $0 + 2`. See @$1, @.env and @nobody."
    await stack.outcome(await submit("allowed-tools: Bash(expr:*)", body, input="40 notes.txt"))
    task = model.requests[0].task
    assert "Sum: 42. See @notes.txt, @.env and @nobody." in task
    assert "THE-NOTES" in task
    assert "THE-SECRET" not in task
    assert "expr" not in task
    assert [event["tool"] for event in stack.of_type("tool_call")] == ["bash", "glob"]


async def test_an_inline_command_obeys_approve_and_runs_once(stack, model, submit):
    run = await submit("approve: bash", "!`echo 1 >> log; echo one` !`echo 2 >> log` !`echo two`")
    for approved in (True, False, True):
        assert (await run.result()).reason == "approval"
        assert not model.requests
        await stack.kill_workers()
        await stack.add_worker()
        await run.decide(run.root_id, approved=approved)
    await stack.outcome(run)
    assert stack.folder.read("log") == "1\n"
    assert "one A person denied this call. two" in model.requests[0].task


@pytest.mark.parametrize(
    ("more", "command", "status"),
    [
        ("", "echo a | wc -l", "completed"),
        ("", "echo a; touch made", "paused"),
        ("approve: bash", "echo a", "paused"),
    ],
)
async def test_only_what_the_patterns_allow_needs_no_approval(model, submit, more, command, status):
    model.script = in_turn(call("bash", command=command), "done")
    run = await submit(f"allowed-tools: Bash(echo:*), Bash(wc *)\n{more}")
    assert (await run.result()).status == status


async def test_a_steps_item_or_value_is_one_word(stack, model):
    stack.folder.write("my notes.txt", "inside")
    stack.folder.write(".claude/commands/c.md", "It says !`cat $0`. Then $1.")
    await stack.flow("""steps:
      - {name: a, with: {file: my notes.txt, then: say "hi"}, run: .claude/commands/c.md}
      - {name: b, for_each: [my notes.txt], run: .claude/commands/c.md}""")
    assert 'It says inside. Then say "hi".' in model.requests[0].task
    assert "It says inside." in model.requests[1].task


async def test_a_step_fills_a_file_in_with_its_item(stack, model):
    stack.folder.write(".claude/commands/c.md", "Count: !`cat $0 | wc -l` in @$0")
    await stack.flow("""steps:
      - {name: make, shell: seq 7 8 > a; seq 3 > b}
      - {name: each, for_each: [a, b], max_parallel: 1, run: .claude/commands/c.md}""")
    assert "Count: 2 in @a" in model.requests[0].task
    assert "2\t8" in model.requests[0].task
    assert "Count: 3 in @b" in model.requests[1].task
