"""Workflows, which are sugar for a root that creates children."""

import json
import re

import pytest

from agentd import AgentdError
from support.model import Say, by_task, in_turn

REFUSAL = Say("no", stop="refusal")


def echo(request):
    return re.search(r"SAY (.*)", request.task)[1]


async def test_workflow_yaml_works(stack, model):
    stack.folder.write("a.md", "RESEARCH")
    stack.folder.write("b.md", "IMPLEMENT")
    model.script = by_task(RESEARCH=["facts"], IMPLEMENT=["built"])
    outcome = await stack.flow("steps:\n- {name: a, run: a.md}\n- {name: b, run: b.md}")
    assert (outcome.result, outcome.actors, outcome.model_calls) == ("built", 3, 2)
    assert re.search(r'<context-\w+ name="a">\nfacts\n', model.requests[1].task)


async def test_a_step_waits_for_its_needs_alone_and_the_result_is_the_last_that_ran(stack, model):
    model.script = echo
    outcome = await stack.flow("""steps:
      - {name: last-but-first, prompt: "SAY ${{ steps.x-1.result }}", needs: [x-1]}
      - {name: x-1, prompt: SAY one, needs: []}
      - {name: never, prompt: SAY never, if: false}
      - {name: after, prompt: "SAY ${{ steps.never.status }}"}
      - {name: nor, prompt: SAY never, if: steps.after.result != 'skipped'}""")
    assert outcome.result == "skipped" and len(model.asked("SAY one")) == 2


@pytest.mark.parametrize(
    ("printed", "items"),
    [('["a b", 2]', ["a b", "2"]), ("a\r\n\r\n b\r\n", ["a", " b"]), ("", []), ("[x]", ["[x]"])],
)
async def test_for_each_takes_a_json_array_or_lines(stack, printed, items):
    outcome = await stack.flow(f"""steps:
      - {{name: list, shell: 'printf %s "$TEXT"', env: {{TEXT: {json.dumps(printed)}}}}}
      - name: each
        for_each: ${{{{ steps.list.result }}}}
        shell: echo "$ITEM"
        env: {{ITEM: "${{{{ item }}}}"}}""")
    assert outcome.result == items


async def test_a_child_gets_its_item_and_not_the_whole_list(stack, model):
    model.script = in_turn('{"items": ["ant", "bee"], "advice": "gently"}', "ok")
    await stack.flow("""steps:
      - {name: plan, prompt: Plan., output_schema: {type: object}}
      - {name: each, for_each: "${{ steps.plan.result.items }}", prompt: Do it., max_parallel: 1}""")
    assert [re.findall("ant|bee|gently", r.task) for r in model.requests[1:]] == [
        ["gently", "ant"],
        ["gently", "bee"],
    ]


async def test_retries_failures_and_conditions_apply_to_each_item(stack, model):
    model.script = lambda request: REFUSAL if "SAY b" in request.task else echo(request)
    outcome = await stack.flow("""steps:
      - name: each
        for_each: [a, b, c, d]
        if: item != 'd'
        prompt: SAY ${{ item }}
        retries: 1
        on_failure: continue""")
    assert outcome.result == ["a", {"status": "failed", "reason": "refusal"}, "c", None]
    assert len(model.asked("SAY b")) == 2


async def test_until_fails_after_its_rounds(stack, model):
    model.script = in_turn("try-1", "try-2")
    outcome = await stack.flow("steps: [{name: a, prompt: x, until: 'false', max_rounds: 2}]")
    assert outcome.status == "failed" and "max_rounds" in outcome.reason
    assert len(model.requests) == 2 and "try-1" in model.requests[1].task


async def test_a_shell_step_gives_its_output_and_keeps_it_on_failure(stack):
    outcome = await stack.flow("steps: [{name: a, shell: 'echo noise >&2; printf \"x\\n\\n\"'}]")
    assert outcome.result == "x\n"
    outcome = await stack.flow("steps: [{name: a, shell: 'echo out; echo why >&2; exit 3'}]")
    assert (outcome.result, outcome.reason) == ("out\nwhy", 'step "a" failed: exit status 3')


async def test_a_value_is_never_evaluated_again_nor_part_of_a_command(stack):
    stack.folder.write(
        "inner.yaml",
        """inputs: {v: null}
steps: [{name: a, shell: 'echo "$V $W"', env: {V: "${{ inputs.v }}"}}]""",
    )
    value = "${{ 6 * 7 }}$(touch made)"
    outcome = await stack.flow(
        """inputs: {v: null}
steps: [{name: a, run: inner.yaml, with: {v: "${{ inputs.v }}"}, env: {W: "${{ inputs.v }}"}}]""",
        inputs={"v": value},
    )
    assert outcome.result == f"{value} {value}" and not (stack.folder.path / "made").exists()


@pytest.mark.parametrize(
    "expression",
    [
        "inputs.d.missing",
        "inputs.d.items",
        "inputs.d.__class__",
        "1 / 0",
        "'x' * 10 ** 9",
        "9 ** 99999",
    ],
)
async def test_an_expression_that_cannot_be_worked_out_fails_its_step(stack, model, expression):
    outcome = await stack.flow(
        f'inputs: {{d: {{}}}}\nsteps: [{{name: a, prompt: "${{{{ {expression} }}}}"}}]'
    )
    assert expression in outcome.reason and not model.requests


async def test_settings_come_from_the_step_else_its_file_else_the_workflow(stack, model):
    stack.folder.write("own.md", "---\nmax_tokens: 2000\n---\nGo.")
    await stack.flow("""max_tokens: 3000
capabilities: {create_limit: 0, depth_limit: 0}
steps:
      - {name: a, run: own.md, max_tokens: 1000, capabilities: {cost_limit: 99}}
      - {name: b, run: own.md}
      - {name: c, prompt: Go.}""")
    assert [request.body["max_tokens"] for request in model.requests] == [1000, 2000, 3000]


async def test_a_steps_workspace_keeps_the_workflows_restrictions(stack):
    stack.folder.write("sub/keep/a.txt", "a")
    outcome = await stack.flow("""capabilities:
  files: [{path: ., mode: read-write}, {path: sub/keep, mode: read-only}]
steps: [{name: a, workspace: sub, shell: "touch new keep/new 2>/dev/null || true; ls . keep .."}]""")
    assert outcome.result.split() == [".:", "keep", "new", "..:", "sub", "keep:", "a.txt"]


async def test_retry_keeps_completed_steps_and_items_also_in_nested_workflows(stack, model):
    broken = {"SAY c", "SAY last"}
    model.script = lambda r: REFUSAL if f"SAY {echo(r)}" in broken else echo(r)
    stack.folder.write(
        "inner.yaml",
        "steps: [{name: each, for_each: [a, b, c], max_parallel: 1, prompt: 'SAY ${{ item }}'}]",
    )
    await stack.flow("""steps:
      - {name: first, prompt: SAY first}
      - {name: inner, run: inner.yaml}
      - {name: last, prompt: SAY last}""")
    run = stack.last
    for mended in ("SAY c", "SAY last"):
        broken.remove(mended)
        outcome = await stack.outcome(run := await run.retry())
    assert outcome.result == "last"
    assert list(map(echo, model.requests)) == ["first", "a", "b", "c", "c", "last", "last"]
    with pytest.raises(AgentdError, match="is completed"):
        await run.retry()


async def test_retry_runs_a_step_again_if_what_it_was_given_has_changed(stack, model):
    model.script = in_turn(REFUSAL, "built on nothing", REFUSAL, "facts", "built on facts", "end")
    await stack.flow("""steps:
      - {name: a, prompt: x, on_failure: continue}
      - {name: b, prompt: y}
      - {name: c, prompt: z}""")
    await stack.outcome(await stack.last.retry())
    assert "built on facts" in model.requests[-1].task


async def test_too_many_items_are_refused_at_once(stack, model):
    outcome = await stack.flow("steps: [{name: a, for_each: '${{ range(50000) }}', prompt: x}]")
    assert "50,000 actors" in outcome.reason and outcome.actors == 1


async def test_retry_keeps_nothing_that_comes_after_a_step_that_runs_again(stack):
    stack.folder.write("out", "old")
    await stack.flow("""steps:
      - {name: make, shell: "test -f ok && echo new > out", on_failure: continue}
      - {name: build, shell: cat out}
      - {name: check, shell: 'test "$B" = new', env: {B: "${{ steps.build.result }}"}}""")
    stack.folder.write("ok", "")
    assert (await stack.outcome(await stack.last.retry())).status == "completed"


async def test_each_file_has_its_own_scope_for_env(stack):
    stack.folder.write(
        "inner.yaml",
        """inputs: {b: null}
env: {B: "${{ inputs.b }}"}
steps: [{name: x, shell: echo $A $B $C}]""",
    )
    outcome = await stack.flow("""inputs: {a: 3.10}
env: {A: "${{ inputs.a }}"}
steps: [{name: s, run: inner.yaml, for_each: [c], with: {b: two}, env: {C: "${{ item }}"}}]""")
    assert outcome.result == ["3.10 two c"]


async def test_for_each_needs_no_braces_and_text_that_says_no_is_false(stack):
    outcome = await stack.flow("""inputs: {words: ["yes", "No", "0"]}
steps: [{name: s, for_each: inputs.words, if: item, shell: echo ran}]""")
    assert outcome.result == ["ran", None, None]
