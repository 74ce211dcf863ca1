"""The same work on LangGraph, with a synchronous SQLite checkpoint at every step.

Usage: langgraph_rival.py agents|nodes fan-out|chain|loop|job SIZE

A job is a fan-out with agentd's default settings: 50 at once, and a `max_tokens` of 32,000.
"""

import asyncio
import operator
import sys
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send


class Answers(TypedDict):
    answers: Annotated[list[str], operator.add]


def read(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def main(style: str, shape: str, size: int) -> None:
    limits: Any = {"max_tokens": 32_000, "timeout": 600} if shape == "job" else {"max_tokens": 1024}
    model = ChatAnthropic(model="claude-sonnet-4-6", streaming=False, **limits)
    agent = create_agent(model, [read])

    async def answer(task: str) -> Answers:
        if style == "nodes":
            return {"answers": [(await model.ainvoke(task)).text]}
        return {"answers": [(await agent.ainvoke({"messages": [task]}))["messages"][-1].text]}

    def due(state: Answers) -> Any:
        done = len(state["answers"])
        if shape == "job":
            return [Send("answer", f"Item {n}") for n in range(size)]
        if shape == "fan-out":
            return [Send("answer", f"Go. {n}") for n in range(size)]
        return Send("answer", f"Step {done}. {state['answers'][-1:]}") if done < size else END

    graph = StateGraph(Answers).add_node(answer).add_conditional_edges(START, due)
    if shape == "chain":
        graph.add_conditional_edges("answer", due)
    Path("checkpoints.db").unlink(missing_ok=True)
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        if shape == "loop":
            program = create_agent(model, [read], checkpointer=saver)
            start: Any = {"messages": [f"TURNS {size}"]}
        else:
            program, start = graph.compile(checkpointer=saver), {"answers": []}
        config: Any = {"configurable": {"thread_id": "1"}, "recursion_limit": 10 * size + 10}
        if shape == "job":
            config["max_concurrency"] = 50
        await program.ainvoke(start, config, durability="sync")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
