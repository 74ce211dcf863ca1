"""Text as models, commands and people write it is read as it is meant, or refused with the cause."""

from pathlib import Path

import pytest

from agentd import AgentdError
from agentd.definitions.load import Options, load
from agentd.workflows.conditions import is_true
from agentd.workflows.expressions import ExpressionError, render
from agentd.workflows.items import items_of


@pytest.fixture
def steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def steps(text):
        Path("w.yaml").write_text(f"steps:\n- name: a\n  prompt: x\n- name: b\n{text}\n")
        return load(Path("w.yaml"), Options(), None).root.workflow.steps

    return steps


@pytest.fixture
def items(steps):
    def items(result, status="completed", for_each="steps.a.result"):
        step = steps(f"  prompt: x\n  for_each: {for_each}")[1]
        ended = {"a": {"result": result, "status": status, "reason": "refusal"}}
        return items_of(step, {"inputs": {}, "steps": ended})

    return items


@pytest.mark.parametrize(
    "text",
    [
        '```json\n[\n  "cats",\n  "dogs"\n]\n```',
        '```\r\n["cats", "dogs"]\r\n```\r\n',
        'Here they are:\n\n```JSON\n["cats", "dogs"]\n```\n\nEnjoy!',
        '\ufeff ["cats", "dogs"]',
        "```text\ncats\ndogs\n```",
        '```json ["cats", "dogs"] ```',
    ],
)
def test_for_each_finds_the_items_in_a_models_reply(items, text):
    assert items(text) == ["cats", "dogs"]


@pytest.mark.parametrize("lines", [['{"a": 1}', '{"a": 2}'], ["[ci] fix", "{x}.txt", "[1] note"]])
def test_lines_with_brackets_stay_lines(items, lines):
    assert items("\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n "topics": ["cats"]\n}', "JSON object .its keys: topics"),
        ('```json\n{"topics": ["cats"]}\n```', "JSON object"),
        ('[\n "cats",\n "dogs",\n]', "not one valid JSON array"),
        ("['cats', 'dogs']", "not one valid JSON array"),
        ('Here they are:\n["cats", "dogs"]', "line 2"),
        ('```json\n["cats"]\n```\nor\n```json\n["dogs"]\n```', "not one valid JSON array"),
    ],
)
def test_for_each_refuses_what_is_no_list(items, text, cause):
    with pytest.raises(ExpressionError, match=cause):
        items(text)


@pytest.mark.parametrize(
    "text",
    [
        '["cats", "dogs"]\n\nI hope that this helps!',
        'Here they are: ["cats", "dogs"]',
        '`["cats", "dogs"]`',
        "These are open:\n[12, 13]",
        "```json\n[true, false]",
    ],
)
def test_for_each_makes_no_items_of_the_words_around_an_array(items, text):
    with pytest.raises(ExpressionError, match="cannot tell the items"):
        items(text)


def test_for_each_keeps_the_lines_of_a_search_that_found_arrays(items):
    lines = ['a.yml:3:tags: ["x"]', "b.py:1:sizes = [1, 2]"]
    assert items("\n".join(lines)) == lines


def test_for_each_refuses_a_failed_step_unless_the_file_has_looked(items):
    with pytest.raises(ExpressionError, match='step "a" failed: refusal'):
        items("I cannot.", "failed")
    guarded = "steps.a.result if steps.a.status == 'completed' else []"
    assert items("I cannot.", "failed", guarded) == []


def test_for_each_without_braces_is_an_expression(items):
    assert items("b a", for_each="steps.a.result.split() | sort") == ["a", "b"]
    with pytest.raises(AgentdError, match='"cats" is unknown'):
        items("", for_each="cats")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *(
            (no, False)
            for no in ["No.", "**No**, because", "❌ NO—it leaks", '"false"', "0\n", " "]
        ),
        *((no, False) for no in ["# No\nIt leaks.", "```json\nfalse\n```", "_No_", "0 failures"]),
        *((yes, True) for yes in ["Yes. No doubt.", "0.5", "no-cache.txt", "Nothing", "007", "."]),
    ],
)
def test_a_condition_reads_text_by_its_first_word(text, meant):
    scope = {"item": text}
    assert is_true("${{ item }}", scope) is meant
    assert is_true("${{ not item }}", scope) is not meant
    assert is_true("${{ item and 1 < 2 }}", scope) is meant
    assert is_true("${{ not (item or false) }}", scope) is not meant


def test_a_column_takes_any_letter_case_and_a_cell_is_no_number_by_accident():
    scope = {"item": {"Title": "x", "sum": "1,234.5", "n": " 7 ", "none": ""}}
    assert render("${{ item.title }}${{ item['TITLE'] }}", scope) == "xx"
    assert render("${{ [item.n | int, item.none | int, item.sum | int(-1)] }}", scope) == [7, 0, -1]
    with pytest.raises(ExpressionError, match="not a plain number"):
        render("${{ item.sum | float }}", scope)
    with pytest.raises(ExpressionError, match=r'no key "nome"\. Did you mean "none"'):
        render("${{ item.nome }}", scope)


def test_a_condition_stops_at_the_operand_that_decides():
    assert not is_true("${{ item and item.missing }}", {"item": "No."})


@pytest.mark.parametrize(
    "lines",
    [
        "  prompt: Fix issue #12 but keep the API",
        "  prompt: Répare le café 🐛 #12",
        "  prompt: Use ## headings",
        "  prompt: Fix issue\n    #12 first",
        "  shell: gh issue view #12",
        "  with: {a: 1}\n  prompt: #12 is broken",
        "  prompt: x\n  with:\n    description: like #fff",
        "  prompt: x\n  env:\n    TITLE: Fix issue #12",
        "  prompt: !important do it",
    ],
)
def test_yaml_never_silently_cuts_a_value(steps, lines):
    with pytest.raises(AgentdError, match=r"w.yaml:\d: YAML .* in quotes"):
        steps(lines)


def test_comments_and_quoted_hashes_are_ordinary(steps):
    text = "  prompt: 'Fix #12' #why\n  retries: 2 #twice\n  #timeout: 5\n  color: #f00\n  if: true # C#"
    step = steps(text)[1]
    assert (step.prompt, step.retries) == ("Fix #12", 2)
