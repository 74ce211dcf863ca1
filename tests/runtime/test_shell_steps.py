"""A `shell` step stops at its first failing command, and a closed pipe is no failure."""

import json

PYTHON = "/usr/bin/env python3 -c 'for n in range(10**6): print(n)'"
SUCCEEDS = {
    "seq 1000000 | head -1": "1",
    f"{PYTHON} | head -1": "0",
    f"{PYTHON} 2>/dev/null | sed s/0/x/ 2>&1 | head -n 1": "x",
    f"first=$({PYTHON} | head -1); echo $first": "0",
    "if yes | grep -q y; then echo found; fi": "found",
    "true && yes 2>&1 | grep -q y && echo found": "found",
    "while :; do echo y; done | head -1": "y",
    "seq 3 |\n  # a comment\n  head -2 | tail -1": "2",
    "cat missing | sort || echo caught": "caught",
    "! echo a | grep -q b && echo absent": "absent",
    "cat <<EOF | sort\nb|\na\nEOF": "a\nb|",
    "case a in a|b) echo 'x | y';; esac": "x | y",
    "ls missing |& head -c 2 || true": "ls",
    'false || echo "status $?" | cat': "status 1",
    "python3 - <<EOF | head -1\nfor n in range(10**6): print(n)\nEOF": "0",
    "time echo é | cat": "é",
}
FAILS = {
    "cd build\nrm keep.txt": "cd build",
    "echo a; cd build; rm keep.txt": "cd build",
    "true\ncat missing | sort\nrm keep.txt": "cat missing | sort",
    "cat missing | head -1; rm keep.txt": "cat missing",
    "(echo a; sleep 0.3; exit 3) | head -1; rm keep.txt": "exit 3",
    "x=$(false; echo a); rm keep.txt": "false",
    "f() { false; rm keep.txt; }; f": "false",
    "echo a | while read x; do false; rm keep.txt; done | cat": "false",
}


async def run_each(stack, commands):
    steps = [
        {"name": f"s{n}", "shell": command, "needs": [], "on_failure": "continue"}
        for n, command in enumerate(commands)
    ]
    await stack.flow(f"steps: {json.dumps(steps)}")
    names = {event["child_id"]: event["name"] for event in stack.of_type("actor_create")}
    ends = {names[event["actor_id"]]: event for event in stack.of_type("actor_complete")}
    return {command: ends[f"s{n}"] for n, command in enumerate(commands)}


async def test_these_succeed(stack):
    ends = await run_each(stack, SUCCEEDS)
    assert {c: end["reason"] or end["result_summary"] for c, end in ends.items()} == SUCCEEDS


async def test_these_stop_and_name_the_command(stack):
    stack.folder.write("keep.txt", "")
    for command, end in (await run_each(stack, FAILS)).items():
        assert end["status"] == "failed", command
        assert FAILS[command] in end["reason"]
        assert "|| true" in end["reason"]
    assert (stack.folder.path / "keep.txt").exists()
