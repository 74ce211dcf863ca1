"""The prompt gives an actor its surroundings, and the project's instructions and skills."""

import re
from datetime import UTC, datetime

import pytest

from support.model import WAIT, by_task, call, in_turn


def rules(text):
    return re.findall(r"RULE-(\w+)", text)


async def test_the_prompt_gives_the_workspace_and_the_day_on_which_the_run_began(stack, model):
    model.script = in_turn([call("send", to="human", payload="Well?"), WAIT], "done")
    before = datetime.now(UTC)
    run = await stack.submit()
    await run.result()
    assert model.requests[0].identity("Date") in {
        f"{d:%Y-%m-%d}" for d in (before, datetime.now(UTC))
    }
    assert f'Workspace: "{stack.folder.path}"' in model.requests[0].system
    stack.redis.client.zadd("agentd:runs", {run.id: 86_400_000})
    await run.send("Yes.")
    await run.result()
    assert model.requests[1].identity("Date") == "1970-01-02"


async def test_instructions_in_utf16_do_not_vanish_in_silence(stack, model, folder):
    (folder.path / "AGENTS.md").write_bytes("Use tabs.".encode("utf-16"))
    await stack.run()
    assert "This file is UTF-16" in model.requests[0].system


async def test_instructions_come_once_with_their_imports_and_never_a_secret(stack, model, folder):
    top = (
        "\ufeffRULE-top\r\nSee @docs/a.md, not `@code.md`, me@code.md, @.env or @../outside.md.\r\n"
    )
    folder.write("AGENTS.md", top + "```\r\n@code.md\r\n```\r\n@long.md")
    (folder.path / "CLAUDE.md").symlink_to("AGENTS.md")
    folder.write("docs/a.md", "RULE-a (@b.md) @../AGENTS.md")
    folder.write("docs/b.md", "RULE-b")
    folder.write("long.md", "RULE-long " * 11_000)
    for name in ("code.md", ".env", "../outside.md"):
        folder.write(name, "RULE-unwanted")
    await stack.run()
    assert rules(model.requests[0].system) == ["top", "a", "b"]
    assert re.search(r'path="long.md">\n\[This file is too long', model.requests[0].system)
    assert "\r" not in model.requests[0].system


@pytest.mark.parametrize(
    ("keys", "given"),
    [
        ({}, ["top", "import", "skill", "below"]),
        ({"project_instructions": False}, []),
        ({"tools": []}, []),
        ({"capabilities": {"files": [{"path": "src", "mode": "read-only"}]}}, ["below"]),
        ({"workspace": "src"}, ["below"]),
    ],
)
async def test_an_actor_gets_only_the_project_files_that_are_its_own(
    stack, model, folder, keys, given
):
    folder.write("CLAUDE.md", "RULE-top @src/style.md")
    folder.write("src/style.md", "RULE-import")
    folder.write("src/AGENTS.md", "RULE-below")
    folder.write(".agents/skills/a/SKILL.md", "RULE-skill\n\nRULE-body")
    folder.write("src/a.py", "")
    model.script = in_turn(call("read", path=str(folder.path / "src/a.py")), "done")
    step = {"name": "a", "prompt": "Go.", **keys}
    await stack.flow(f"steps: [{step}]")
    assert rules(model.requests[1].system + model.requests[1].heard) == given


async def test_a_subfolders_instructions_come_with_the_first_file_read_there(stack, model, folder):
    for name, text in {"api": "outer", "api/v1": "inner", "node_modules/x": "foreign"}.items():
        folder.write(f"{name}/CLAUDE.md", f"RULE-{text} @.env")
        folder.write(f"{name}/.env", "RULE-secret")
    files = [
        folder.write(name, "") for name in ("api/v1/a", "api/v1/b", "node_modules/x/c", "api/d")
    ]
    *together, later = (call("read", path=name) for name in files)
    model.script = in_turn(together, later, "done")
    await stack.run()
    told = [rules(result["content"]) for result in model.requests[2].results]
    assert told == [["outer", "inner"], [], [], []]


async def test_skills_are_listed_as_people_write_them(stack, model, folder):
    fronts = {
        ".claude/skills/a": "name: tidy\ndescription: Use when: it is\nuntidy\nlicense: MIT",
        ".claude/skills/b": "description: >-\n  Two\n  lines\nmetadata:\n  name: other",
        ".claude/skills/c": "description: Deploys\ndisable-model-invocation: true",
        ".agents/skills/a": "name: tidy\ndescription: A copy",
        ".agents/skills/d": 'description: "Quoted"',
    }
    for place, front in fronts.items():
        folder.write(f"{place}/SKILL.md", f"\ufeff---\n{front}\n---\nBody".replace("\n", "\r\n"))
    await stack.run()
    assert re.findall(
        r"^- (\w+) \((.*)/SKILL.md\): (.*)", model.requests[0].system, re.MULTILINE
    ) == [
        ("tidy", ".claude/skills/a", "Use when: it is untidy"),
        ("b", ".claude/skills/b", "Two lines"),
        ("d", ".agents/skills/d", "Quoted"),
    ]


async def test_an_edit_during_the_run_changes_no_prompt_on_any_worker(stack, model, folder):
    folder.write("AGENTS.md", "RULE-first")
    rewrite = call("write", path="AGENTS.md", content="RULE-second")
    ask = [rewrite, call("send", to="human", payload="Well?"), WAIT]
    model.script = by_task(Go=[ask, [call("create", task="Child"), WAIT], "done"], Child=["ok"])
    run = await stack.submit()
    await run.result()
    await stack.stop_workers()
    await stack.add_worker()
    await run.send("Yes.")
    await stack.outcome(run)
    assert [rules(request.system) for request in model.requests] == [["first"]] * 4


async def test_siblings_share_the_instructions_in_the_cache(stack, model, folder):
    folder.write("AGENTS.md", "Forty characters make up this very rule\n" * 500)
    await stack.flow("steps: [{name: a, for_each: '${{ range(6) }}', prompt: Go.}]", cost_limit=50)
    was_cached = [request.usage["cache_read_input_tokens"] > 5000 for request in model.requests]
    assert was_cached.count(False) == 1


def test_reuse_ends_where_the_instructions_differ(folder, model):
    folder.write("a/b", "")
    model.script = in_turn(call("read", path="a/b"), "done")
    folder.run(folder.task())
    reused = []
    for name in ("unrelated.md", "a/AGENTS.md", "AGENTS.md"):
        folder.write(name, "RULE-new")
        reused.append(folder.run("task.md", "--reuse", "last")["reused_calls"])
    assert reused == [2, 1, 0]
