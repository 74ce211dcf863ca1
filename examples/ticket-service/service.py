"""A support desk with no table of its own. Start it with `uvicorn service:app`.

To try it with no key, set SCRIPT=script.yaml. It has no login, so keep it on loopback.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request
from fastapi.responses import JSONResponse

import agentd

ORDERS = {("ada", 7): {"item": "kettle", "usd": 30, "delivered": False}}


@dataclass
class Verdict:
    refunded: bool
    reply: str


@agentd.tool(read_only=True)
def order(id: int, call: agentd.Call) -> dict[str, Any] | None:
    """Look up one of this customer's orders."""
    return ORDERS.get((call.data["customer"], id))


@agentd.tool(approve=True)
def refund(id: int, call: agentd.Call) -> str:
    """Refund one of this customer's orders in full."""
    usd = ORDERS[call.data["customer"], id]["usd"]
    with Path("refunds.log").open("a") as log:
        print(call.data["customer"], usd, call.id, file=log)
    return f"Refunded ${usd}."


desk = agentd.Agent("You answer tickets.", tools=[order, refund], output=Verdict, cost_limit=0.25)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with agentd.Client.connect(tools=[order, refund]) as app.state.client:
        yield


app = FastAPI(lifespan=lifespan)


@app.put("/customers/{customer}/messages/{number}")
async def message(customer: str, number: int, text: Annotated[str, Body(embed=True)]) -> Any:
    """A request that is repeated gets the same run, so it costs nothing."""
    client, key = app.state.client, f"{customer}/{number}"
    if number > 1:
        before = await client.run(key=f"{customer}/{number - 1}", agent=desk)
        return await report(await before.follow_up(text, key=key))
    data, script = {"customer": customer}, os.environ.get("SCRIPT")
    return await report(await client.submit(desk, text, key=key, data=data, script=script))


@app.post("/customers/{customer}/messages/{number}/approvals/{call_id}")
async def decide(customer: str, number: int, call_id: str, approved: bool) -> Any:
    run = await app.state.client.run(key=f"{customer}/{number}", agent=desk)
    await run.decide(run.root_id, approved=approved, call_id=call_id)
    return await report(run)


async def report(run: agentd.Run[Verdict]) -> dict[str, Any]:
    outcome = await run.result()
    waiting = [
        {"call_id": w.call_id, "tool": w.tool, "input": w.input} for w in await run.waiting()
    ]
    return {"status": outcome.status, "verdict": outcome.result, "waiting": waiting}


@app.exception_handler(agentd.AgentdError)
async def refuse(_: Request, error: agentd.AgentdError) -> JSONResponse:
    return JSONResponse({"error": str(error)}, status_code=409)
