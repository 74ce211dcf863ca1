"""Reviews each Python file here, and writes one report: `python audit.py [SCRIPT]`.

Kill it, change a file or edit a prompt, and run it again. It pays only for what is new.
"""

import asyncio
import sys
from pathlib import Path

from pydantic import BaseModel

import agentd


class Review(BaseModel):
    problems: list[str]


reviewer = agentd.Agent("You find bugs in one file.", name="reviewer", output=Review, model="haiku")
editor = agentd.Agent("You turn reviews into a short report, the worst first.", name="editor")


async def main(script: str | None = None) -> None:
    # The input has the file's text, so a file that has changed is a new ask.
    files = {str(path): path.read_text() for path in sorted(Path().glob("*.py"))}
    async with (
        agentd.Client.connect() as client,
        client.program("audit", cost_limit=5, script=script) as program,
    ):
        asks = (program.ask(reviewer, f"{name}:\n\n{text}") for name, text in files.items())
        reviews = dict(zip(files, await asyncio.gather(*asks), strict=True))
        print(await program.ask(editor, reviews))
    outcome = await program.run.result()
    print(f"{outcome.model_calls} calls, ${outcome.cost_usd:.2f}")


asyncio.run(main(*sys.argv[1:]))
