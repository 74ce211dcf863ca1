"""Task and workflow files, as people really write them."""

import json
import random
import re
from pathlib import Path

import pytest

from agentd import AgentdError
from agentd.actors.grants import Grant
from agentd.definitions.load import Options, load
from agentd.definitions.parsing.schema import workflow_schema
from agentd.tools.host import Host
from support.processes import REPOSITORY


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="t.md", host=None, **options):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        host = Host(str(tmp_path.resolve()), "/nowhere", **host or {})
        return load(Path(name), Options(**options), host)

    return read


def complaint(read, *arguments, **options):
    with pytest.raises(AgentdError) as raised:
        read(*arguments, **options)
    return str(raised.value)


CLEAN = "---\ntools: [read]\ncapabilities:\n  cost_limit: 2.5\ntimeout: 90\n---\nCafé\n\n  two\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN,
        CLEAN.replace("---\n", "--- \n"),
        CLEAN.replace("tools: [read]", "Tools: READ").replace("cost_limit", "Cost-Limit"),
        CLEAN.replace("2.5", "$2.50").replace("90", "1m 30s"),
        CLEAN.replace("2.5", "250 cents").replace("90", "1.5 Minutes"),
        CLEAN.replace("capabilities:\n  cost_limit: 2.5", "max_cost_cents: 250"),
        CLEAN.replace("tools", "description: Use it: when [x] # y\n  and: more\ntools"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, saved):
    clean = read(CLEAN)
    assert (clean.root.task, clean.root.capabilities.cost_limit) == ("Café\n\n  two", 2.5)
    assert read(saved).root == clean.root


@pytest.mark.parametrize(
    ("front", "said"),
    [
        (
            "capabilities:\n  cost_limt: 1",
            r't.md:3: unknown key "cost_limt". Did you mean "cost_limit"',
        ),
        ("cost_limit: 1", r't.md:2: "cost_limit" belongs under "capabilities"'),
        ("capabilities:\n  cost_limit:", r"t.md:3: cost_limit: has no value"),
        ("capabilities:\n  cost_limit: 1,500", r"t.md:3: .*no comma"),
        ("capabilities:\n  cost_limit: .inf", r"t.md:3: .*not an amount"),
        ("capabilities:\n  cost_limit: -1", r"t.md:3: .*not an amount"),
        ("capabilities: {cost_limit: 1}\nmax_cost_cents: 5", r"t.md:3: .*not both"),
        ("max_iterations: 3\nmaxTurns: 4", r"t.md:2: .*same key"),
        ("description: x\n  max_cost_cents: 5", r"t.md:3: not valid YAML"),
        ("tools read, grep", r"t.md:2: expected keys and values"),
        ("max_cost_cents = 10", r"t.md:2: expected keys and values"),
        ("max_cost_cent:10", r"t.md:2: expected keys and values"),
        ("permissionMode: plna", r't.md:2: .*Did you mean "plan"'),
        ("hooks: {}", r"t.md:2: agentd has nothing like"),
        ("approve: [mcp__db__drop]", r't.md:2: there is no MCP server "db"'),
        ("timeout: 1:30", r"t.md:2: .*not a duration"),
        ("timeout: 1\ntimeout: 2", r"t.md:3: .*twice"),
        ("tools: [raed]", r't.md:2: unknown tool "raed". Did you mean "read"'),
        ("tools: [write]\ncapabilities: {tools: [read]}", r"t.md:2: .*not in capabilities.tools"),
        ("model: claude-9", r"t.md:2: .*no known price"),
        ("workspace: ..", r"t.md:2: .*outside the workspace"),
        ("workspace: gone", r"t.md:2: .*not a folder"),
        ("system_prompt: gone.md", r"t.md:2: .*cannot be read"),
        ("output_schema: {type: text}", r"t.md:2: .*not a JSON Schema"),
        ("output_schema: {$ref: 'http://127.0.0.1/s'}", r"t.md:2: .*point into this schema"),
        ("capabilities:\n\tnetwork: true", r"t.md:3: .*not tabs"),
        ("mcp_servers: {a: {url: 'http://x/${ANTHROPIC_API_KEY}'}}", r"t.md:2: .*never passed"),
    ],
)
def test_a_mistake_says_where_what_and_the_fix(read, front, said):
    assert re.match(said, complaint(read, f"---\n{front}\n---\nGo.\n"))


def test_what_cannot_be_read_names_the_cause(read):
    assert "UTF-8" in complaint(read, CLEAN.encode("utf-16"))
    assert "UTF-8" in complaint(read, CLEAN.encode("cp1252"))
    assert "never ends" in complaint(read, "---\nmax_cost_cents: 5\nGo.")
    assert "4 MB" in complaint(read, "x" * 4_200_000)
    bomb = "".join(f"  a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    assert "4 MB" in complaint(read, f"inputs:\n  a0: &a0 {'x' * 999}\n{bomb}", "w.yaml")
    assert "deep" in complaint(read, "steps: " + "[ " * 100 + "]" * 100, "w.yaml")
    assert "w.yaml:1" in complaint(read, "steps: " + "[" * 100_000, "w.yaml")


def test_a_leading_rule_is_part_of_the_task(read):
    text = "---\n\nSome prose.\n\n---\nMore."
    assert read(text).root.task == text


def test_input_takes_the_place_of_arguments_or_is_appended(read):
    assert (
        read("Fix $ARGUMENTS now.", input=r"a\1 $ARGUMENTS").root.task == r"Fix a\1 $ARGUMENTS now."
    )
    assert read("Fix it.\n", input="this").root.task == "Fix it.\n\nthis"


def test_claude_code_files_get_no_more_authority_than_they_ask_for(read):
    front = "tools: Read, Bash(git add:*, git diff), MultiEdit, Write, WebSearch\n"
    front += "disallowedTools: Write\npermissionMode: plan\nmaxTurns: 4"
    definition = read(f"---\n{front}\n---\nGo.")
    root = definition.root
    assert root.capabilities.tools == root.behavior.tools == ("read", "bash", "edit")
    assert (root.settings.approve, root.settings.max_iterations) == (("bash",), 4)
    assert root.capabilities.files == (Grant(".", "read-only"),)
    assert "WebSearch" in definition.notices[0]
    assert read("---\ntools: WebSearch\n---\nGo.").root.capabilities.tools == ()


def test_with_no_sandbox_bash_is_left_out_and_asking_for_it_is_an_error(read):
    host = {"sandbox_problem": "install it"}
    definition = read("Go.", host=host)
    assert (
        "bash" not in definition.root.capabilities.tools and "install it" in definition.notices[0]
    )
    assert "install it" in complaint(read, "---\ntools: bash\n---\nGo.", host=host)
    assert "install it" in complaint(read, "steps: [{name: a, shell: ls}]", "w.yaml", host=host)


def test_names_that_yaml_takes_for_something_else_stay_as_written(read):
    names = ["no", "007", "1.10", "2024-01-01", "1e3", "on"]
    steps = "".join(f"- {{name: {name}, prompt: 42, env: {{V: {name}}}}}\n" for name in names)
    program = read(
        f"steps:\n{steps}- {{name: z, prompt: x, for_each: [no, 007, 3.10, 3]}}", "W.YML"
    ).root.workflow
    assert [(s.name, s.child.settings.env["V"]) for s in program.steps[:-1]] == [
        (n, n) for n in names
    ]
    assert program.steps[-1].for_each == ["no", "007", "3.10", 3]


def test_inputs_take_their_defaults_type(read):
    flow = "inputs: {n: 1, rate: 0.5, on: false, list: [], text: x, must: null}\nsteps: [{name: a, prompt: x}]"
    given = {"n": "3", "rate": "2", "on": "Yes", "list": '["a"]', "text": "1", "must": "2"}
    inputs = read(flow, "w.yaml", inputs=given).root.workflow.inputs
    assert inputs == {"n": 3, "rate": 2, "on": True, "list": ["a"], "text": "1", "must": "2"}
    said = complaint(read, flow, "w.yaml", inputs={"n": "many", "txet": ""})
    assert all(words in said for words in ('"n" takes', 'mean "text"', '"must" is required'))


def test_check_finds_every_mistake_at_once_in_all_files(read):
    Path("bad.md").write_text("---\ntools: [raed]\n---\n")
    flow = """capabilities: {tools: [read, bash]}
steps:
  - {name: a, run: bad.md, needs: []}
  - {name: a, run: gone.md, needs: []}
  - {name: b, prompt: "${{ steps.d.result }}", needs: [nope], retrys: 2}
  - {name: c, shell: "echo ${{ item }}"}
  - {name: d, prompt: "${{ 1 + }}", tools: [write]}
  - {name: e, prompt: x, if: "${{ item }} == 1"}
"""
    places = [line.split(": ")[0] for line in complaint(read, flow, "w.yaml").splitlines()]
    expected = {
        "bad.md:2": 1,
        "bad.md:3": 1,
        "w.yaml:4": 2,
        "w.yaml:5": 3,
        "w.yaml:6": 1,
        "w.yaml:7": 2,
        "w.yaml:8": 2,
    }
    assert {place: places.count(place) for place in places} == expected


def test_cycles_and_deep_nesting_are_refused(read):
    assert "a → b → a" in complaint(
        read, "steps: [{name: a, prompt: x, needs: b}, {name: b, prompt: x}]", "w.yaml"
    )
    for n in range(1, 11):
        Path(f"{n}.yaml").write_text(
            f"steps: [{{name: a, run: {n + 1}.yaml}}]"
            if n < 10
            else "steps: [{name: a, prompt: x}]"
        )
    assert read(Path("1.yaml").read_text(), "1.yaml").root.workflow
    assert "10 workflows deep" in complaint(read, "steps: [{name: a, run: 1.yaml}]", "w.yaml")


def test_the_published_schema_is_current_and_accepts_the_examples():
    import jsonschema
    import yaml

    published = json.loads((REPOSITORY / "docs/workflow.schema.json").read_text())
    assert published == workflow_schema()
    for file in (REPOSITORY / "examples").glob("*/workflow.yaml"):
        jsonschema.validate(yaml.safe_load(file.read_text()), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"steps": [{"name": "a", "promt": "x"}]}, published)


PIECES = [
    *":-[]{}&*!|>'\"#%@`,?\t\n\0\x1b\x85\u2028",
    "${{",
    "}}",
    "---\n",
    "<<: ",
    "null",
    "9" * 5000,
]
PIECES += ["!!python/object:x ", "&a ", "*a", "? ", "1e999", "\\ud800", "steps", "$ref: '#'", "../"]


@pytest.mark.parametrize("seed", range(4))
def test_a_mangled_file_gives_a_definition_or_a_located_error(read, seed):
    dice = random.Random(seed)
    samples = [f for f in sorted((REPOSITORY / "examples").glob("*/*")) if f.is_file()]
    for file in samples:
        Path(file.name).write_bytes(file.read_bytes())
    Path("go.md").write_text("Go.")
    outcomes = set()
    for _ in range(500):
        sample = dice.choice(samples)
        parts = re.split(r"(\W)", sample.read_text())
        for _ in range(dice.randint(1, 4)):
            parts[dice.randrange(len(parts))] = dice.choice(
                [dice.choice(PIECES), dice.choice(parts), ""]
            )
        try:
            if sample.name == "script.yaml":
                Path("mangled.yaml").write_text("".join(parts))
                read("Go.", "go.md", script=Path("mangled.yaml"))
            else:
                read("".join(parts), f"mangled{sample.suffix}", is_check=True)
            outcomes.add("definition")
        except AgentdError as error:
            assert all(re.match(r".+:\d+: |\(and more", line) for line in str(error).split("\n"))
            outcomes.add("error")
    assert outcomes == {"definition", "error"}


@pytest.mark.parametrize("opening", ["# Title\n---\n", "", "----\n"])
def test_limits_that_are_not_quite_front_matter_do_not_vanish(read, opening):
    assert "looks like front matter" in complaint(read, f"{opening}tools: [read]\n---\nGo.")
    assert read(f"Explain this:\n```\n{opening}tools: [read]\n---\n```").root.task


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("- {name: b, prompt: x, if: steps.a.status == 'success'}", "a status is one of"),
        ("- {name: b, prompt: x, if: steps.a.result == 0}", "is text"),
        ("- {name: b, run: npm test}", "use `shell`"),
        ("inputs: {topic: {description: x, required: true}}", "topic: null"),
    ],
)
def test_habits_from_other_tools_are_named(read, more, said):
    assert said in complaint(read, f"steps:\n- {{name: a, shell: echo 0}}\n{more}", "w.yaml")
    assert "looks like a workflow" in complaint(read, "steps:\n- {name: a, prompt: x}", "flow")
