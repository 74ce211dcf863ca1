"""Claude Code's agent, command and skill files load, and nothing in them is silently misread."""

import subprocess
from pathlib import Path

import pytest

from agentd import AgentdError
from agentd.definitions.load import Options, load
from agentd.placeholders import fill
from agentd.tools.commands.patterns import is_allowed
from agentd.tools.host import Host


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(front, body="Go.", name=".claude/commands/c.md", **options):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(body if front is None else f"---\n{front}\n---\n{body}\n")
        return load(Path(name), Options(**options), Host(str(tmp_path.resolve()), "/nowhere"))

    return read


EXAMPLES = """description: Use it to review. Examples:

<example>
Context: a change
user: "look: here"
tools: all of them
</example>
Note: it is thorough."""


@pytest.mark.parametrize(
    ("front", "noticed"),
    [
        ("license: MIT\nversion: 1.0\nauthor: @me\nmetadata:\n  tools: [x]\ncolor: #f00", ""),
        (EXAMPLES, ""),
        ("scope: project\nhandoffs: [{label: a: b]", "scope, handoffs"),
        ("description: x\ncontext: fork\nmode: subagent", "context, mode"),
        (
            "capabilities:\n- reviews\nmcp-servers: [docs]\nmodel:",
            "capabilities, mcp-servers, model",
        ),
        ("name: Review: deep\nmodel: sonnet[1m]", ""),
    ],
)
def test_keys_of_other_programs_are_noticed_and_the_limits_after_them_hold(read, front, noticed):
    definition = read(f"{front}\ntools: Read\nmaxTurns: 3")
    assert definition.root.capabilities.tools == ("read",)
    assert definition.root.settings.max_iterations == 3
    assert "".join(notice.rpartition("it: ")[2] for notice in definition.notices) == noticed


@pytest.mark.parametrize(
    ("front", "said"),
    [
        ("max_cost_cent: 5", 'c.md:2: .*mean "max_cost_cents"'),
        (f"{EXAMPLES}\nalowed-tools: Read", 'c.md:10: .*mean "allowed-tools"'),
        ("description: x\nMore prose.\ntools Read", "not valid YAML"),
        ("description: x\n  tools: Read", "not valid YAML"),
        ("hooks:\n  PreToolUse: []", "nothing like"),
        ("permissions: {deny: [Bash]}", 'unknown key "permissions"'),
        ("max-budget-usd: 1", "unknown key"),
        ("cost_limit: 1", "belongs under"),
        ("capabilities:\n- cost_limit: 1", "keys and values"),
        ("disallowedTools: Wirte", 'mean "write"'),
    ],
)
def test_a_slip_or_a_guard_is_still_an_error(read, front, said):
    with pytest.raises(AgentdError, match=said):
        read(front)


@pytest.mark.parametrize("name", ["t.md", ".claude/worktrees/fix/t.md"])
def test_other_files_stay_strict(read, name):
    assert read(f"license: MIT\n{EXAMPLES}", "Pay $0.", name, input="x").root.task == "Pay $0.\n\nx"
    for front in ("scope: project", "tools: Read, docker"):
        with pytest.raises(AgentdError, match="unknown"):
            read(front, name=name)


@pytest.mark.parametrize(
    ("front", "tools"),
    [
        ("allowed-tools: Bash(git diff *) Task", {"bash", "create", "read", "glob", "grep"}),
        ("allowed-tools: Edit\ndisallowedTools: Grep", {"edit", "read", "glob"}),
        ("allowed-tools: Edit\ncapabilities: {tools: [edit, read]}", {"edit", "read"}),
        ("tools: Agent, docker, sed", {"create"}),
        ("tools: {read: true, bash: false}", {"read"}),
        ("tools:", set()),
    ],
)
def test_tool_lists(read, front, tools):
    root = read(front).root
    assert set(root.behavior.tools) == set(root.capabilities.tools) == tools


def test_a_skill_knows_its_name_and_folder_and_an_explorer_only_reads(read, tmp_path):
    root = read("agent: Explore", "Run ${CLAUDE_SKILL_DIR}/go.", "tidy/SKILL.md").root
    assert root.name == "tidy"
    assert root.task.count(str(tmp_path.resolve() / "tidy")) == 2
    assert [grant.mode for grant in root.capabilities.files] == ["read-only"]


@pytest.mark.parametrize(
    ("body", "given", "task"),
    [
        ("Move $0 to $ARGUMENTS[1].", '"a b" $0', "Move a b to $0."),
        ("Fix $0 for $1.50 or $100.", "it's", "Fix it's for $1.50 or $100."),
        ("Fix $0 and $2.", "this now", "Fix this and $2.\n\nthis now"),
        ("See `#REF!` and `x`, `a !` or `b`.", "", "See `#REF!` and `x`, `a !` or `b`."),
        ("Do $ARGUMENTS", "!`touch x` @a.txt", "Do !`touch x` @a.txt"),
    ],
)
def test_placeholders_are_filled_in_once_and_no_input_is_lost(read, body, given, task):
    root = read(None, body, input=given).root
    assert (root.task, root.context) == (task, {})


def test_a_file_that_counts_from_one_is_told(read):
    assert "first word of the input is $0" in read(None, "Fix $1.", input="x").notices[0]


@pytest.mark.parametrize("place", ["$0", '"$0"', "'$0'", '"$(printf %s $0)"', '"$ARGUMENTS"'])
@pytest.mark.parametrize("word", ["$(>made)", "`>made`", "a';>made;'", 'a";>made;"', "*", "é\\"])
def test_input_reaches_a_command_as_the_word_that_it_is(tmp_path, place, word):
    (tmp_path / "file").touch()
    [command] = fill(f"!`: é; printf %s {place}`", word, "").commands
    assert subprocess.check_output(["bash", "-c", command], cwd=tmp_path, text=True) == word
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "command",
    [
        "eval echo $0",
        "xargs sh -c 'echo $0'",
        "[ -v $0 ]",
        "$ARGUMENTS",
        "echo $(($0))",
        "[[ $0 -eq 1 ]]",
        "cat <<E\n$0\nE",
        "echo $'$0'",
        "ls # $0",
    ],
)
def test_a_place_where_input_could_run_is_refused(read, command):
    with pytest.raises(AgentdError, match="cannot be quoted safely"):
        read(None, f"!`{command}`")


@pytest.mark.parametrize(
    "command",
    [
        '[ -n "$0" ] && gh pr view $0 2>/dev/null || echo none',
        'X="$0"; grep -v $0 f',
        "sh run.sh $0",
    ],
)
def test_ordinary_places_are_filled(command):
    assert "$0" not in fill(f"!`{command}`", "7", "").commands[0]


def test_awk_keeps_its_fields_and_a_command_needs_the_grant(read):
    assert fill("!`awk '{print $1}' $1`", "a b", "").commands == ["awk '{print $1}' 'b'"]
    with pytest.raises(AgentdError, match="needs the tool bash"):
        read("allowed-tools: Read", "!`ls`")


PATTERNS = [["git status:*", "npm run test:*", "ls", "git log * main", "head *"]]


@pytest.mark.parametrize(
    "command",
    ["git status", "git  status 'a; b' \"c\"", "ls && git status | head -3", "npm run test:unit"],
)
def test_a_command_whose_every_part_matches_is_allowed(command):
    assert is_allowed(command, PATTERNS)
    assert not is_allowed(command, [*PATTERNS, ["pwd"]])
    assert not is_allowed(command, [])


@pytest.mark.parametrize(
    "command",
    [
        *(f"git status{rest}" for rest in ["; rm x", "\nrm x", " & rm x", " > x", " 2>&1", "x"]),
        *(f"git status {rest}" for rest in ["$(rm x)", '"`rm x`"', "<(rm x)", "$X", "\\\n;rm"]),
        *["X=1 git status", "'git status'", "(ls)", "ls -l", "git log x dev", "ls '", "", "ls &"],
    ],
)
def test_any_other_command_is_not(command):
    assert not is_allowed(command, PATTERNS)
