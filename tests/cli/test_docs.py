"""Every example in the manual, and in examples/, works."""

import re
import shutil
import subprocess
import sys

import pytest

from support.processes import REPOSITORY
from support.site import Site

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
RUNNABLE = re.compile("```(console|python|yaml|markdown)")
CALC = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n",
}


@pytest.fixture
def project(folder):
    for name, content in CALC.items():
        folder.write(name, content)
    folder.git("init", "-q")
    folder.git("add", ".")
    folder.git("commit", "-qm", "Add calc")
    return folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if RUNNABLE.search(p.read_text())], ids=lambda p: p.name
)
def test_the_examples_of_a_page_run(page, project, request):
    if page.name in ("operations.md", "python.md"):
        request.getfixturevalue("cluster").service("worker")
    for name, language, text in BLOCK.findall(page.read_text()):
        options = {
            "cwd": project.path,
            "env": project.env,
            "stdin": subprocess.DEVNULL,
            "text": True,
        }
        if language in ("yaml", "markdown"):
            project.write(name, text)
            if name != "script.yaml":
                project.agentd("check", name)
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], check=True, **options)
        elif language == "console":
            commands = [line[2:] for line in text.splitlines() if line.startswith("$ ")]
            printed = subprocess.check_output(["bash", "-ec", "\n".join(commands)], **options)
            assert {line for line in text.splitlines() if line[0] != "$"} <= set(
                printed.splitlines()
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_each_command_has_an_example_and_is_in_the_manual(folder):
    commands = re.findall(
        r"^  (\w+) ", folder.agentd("--help").partition("Commands:")[2], re.MULTILINE
    )
    assert "run" in commands
    for command in commands:
        assert re.search(
            rf"Example:.*agentd\s+{command}", folder.agentd(command, "--help"), re.DOTALL
        )
        assert f"`{command}" in (REPOSITORY / "docs/commands.md").read_text()


@pytest.mark.parametrize(
    ("file", "arguments", "result", "calls", "leaves"),
    [
        ("debate/workflow.yaml", [], "Formatter Wins", 11, {}),
        (
            "research-implement/workflow.yaml",
            ["--input", "goal=x"],
            "Added",
            4,
            {"CHANGELOG.md": "# Changelog"},
        ),
        ("code-review/workflow.yaml", [], "calc.py:2", 4, {}),
        (
            "until-green/workflow.yaml",
            ["--input", "goal=x"],
            "'approved': True",
            6,
            {"calc.py": "a + b"},
        ),
        ("state-machine/task.md", ["Write notes."], "as planned", 6, {"NOTES.md": "# Notes"}),
    ],
)
def test_an_example_runs_with_its_script_and_no_key(
    project, model, file, arguments, result, calls, leaves
):
    file = REPOSITORY / "examples" / file
    project.env["ANTHROPIC_API_KEY"] = ""
    outcome = project.run(str(file), *arguments, "--script", str(file.with_name("script.yaml")))
    assert result in str(outcome["result"]) and outcome["model_calls"] == calls
    assert all(text in (project.path / name).read_text() for name, text in leaves.items())
    assert "scripted" in project.stderr and outcome["cost_usd"] == 0 and not model.requests


def test_the_web_research_example_reads_a_page(folder):
    shutil.copytree(REPOSITORY / "examples/web-research", folder.path, dirs_exist_ok=True)
    with Site(folder.root / "site") as site:
        site.pages["/"] = (200, {"Content-Type": "text/html"}, b"<h1>From our own site</h1>")
        folder.write("script.yaml", re.sub(r'https://[^"]+', site.url, folder.read("script.yaml")))
        task = folder.read("task.md").replace("network: true", f"network: ['{site.host}']")
        outcome = folder.run(folder.write("task.md", task), "What?", "--script", "script.yaml")
    assert "# From our own site" in folder.agentd("show", outcome["root_id"])
