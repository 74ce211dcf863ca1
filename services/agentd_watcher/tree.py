"""A run as a tree of actors: one pure fold over its events, which serves every view."""

from collections import Counter, deque
from collections.abc import Iterable

from agentd.actors import events
from agentd.actors.events import Event, RunStopped
from agentd.actors.ids import HUMAN
from agentd.actors.outcome import Outcome
from agentd.backend import Backend
from agentd_watcher.live_tails import LiveTails
from agentd_watcher.node import NEEDS_A_PERSON, Node, Phase, RecentCall
from agentd_watcher.savings import Savings

_RECENT_CALLS = 3
_NOT_BLOCKED = {
    "results": "sleeping",
    "message": "sleeping",
    "model": "running",
    "worker": "queued",
}

FeedEvent = events.MessageSent | events.BehaviorChanged


def status_of(stop: RunStopped) -> str:
    """A run's status as people are shown it, from the event that paused or finished it."""
    return "interrupted" if (stop.status, stop.reason) == ("paused", "interrupted") else stop.status


class Tree:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.nodes: dict[str, Node] = {}
        self.tails = LiveTails(run_id, self.nodes)  # these alone do not come from events
        self._begin()

    def _begin(self) -> None:
        self.nodes.clear()
        self.seq = 0
        self.last_timestamp = ""
        self.stop: RunStopped | None = None  # the event that paused or finished the run
        self.abandoned = False  # no process is working on it, so no more events will come
        self.calls = 0
        self.cache_saved = 0.0
        self.savings = Savings()
        self.scripted = False
        self.stuck: dict[str, Node] = {}  # those that only a person can help
        self.waiting: Counter[str] = Counter()  # blocked actors, by what they wait for
        self.feed: deque[FeedEvent] = deque(maxlen=200)
        self.items: dict[tuple[str, str], list[Node]] = {}  # by their workflow's id and their step

    @property
    def root(self) -> Node | None:
        return next(iter(self.nodes.values()), None)

    @property
    def status(self) -> str:
        if self.stop:
            return status_of(self.stop)
        return "interrupted" if self.abandoned else "running"

    @property
    def asking(self) -> list[Node]:
        """The actors that wait for a person's answer or approval."""
        return [node for node in self.stuck.values() if node.activity in ("answer", "approval")]

    def is_busy(self, node: Node) -> bool:
        """Whether a reply or a tool of this actor is under way."""
        is_working = node.state == "running" or node.activity == "runner"
        return self.status == "running" and is_working and node.kind != "workflow"

    def outcome(self) -> Outcome:
        """For a run that was left while still running, as if it had been interrupted here."""
        if self.stop:
            return Outcome.at(self.stop)
        root = self.root
        return Outcome(
            run_id=self.run_id,
            root_id=root.id if root else "",
            status="paused",
            result=None,
            reason="interrupted",
            cost_usd=root.cost if root else 0.0,
            unconfirmed_usd=root.unconfirmed if root else 0.0,
            actors=len(self.nodes),
            model_calls=self.calls,
            reused_calls=self.savings.calls,
        )

    def concerns(self, event: Event, top: Node) -> bool:
        """Whether the event is about `top` or a descendant, or is a message to one."""
        ids = [event.actor_id]
        if isinstance(event, events.MessageSent):
            ids.append(event.to)
        nodes = filter(None, map(self.nodes.get, ids))
        return top is self.root or any(top in node.lineage() for node in nodes)

    def apply(self, event: Event) -> None:
        if isinstance(event, events.RunStarted):  # it comes again after a failover that lost events
            self._begin()
        self.seq, self.last_timestamp = event.seq, event.timestamp
        if isinstance(event, events.ActorCreated):
            self._create(event)
        elif node := self.nodes.get(event.actor_id):
            self._apply_to(node, event)

    def _apply_to(self, node: Node, event: Event) -> None:
        node.seq = event.seq
        match event:
            case events.MessageSent():
                self._send(node, event)
            case events.MessageReceived():
                self._go_on(node)
            case events.ToolReturned():
                self._return(node, event)
            case events.ModelCalled():
                node.calls, self.calls = node.calls + 1, self.calls + 1
                self.cache_saved += event.cache_saved_usd
                self.scripted |= event.model == "scripted"
                self._spend(node, event.cost_usd, 0.0)
            case events.ToolCalled():
                node.open_calls[event.call_id] = event
                self._move(node, "running", event.tool, event.input_summary)
            case events.ActorWaits():
                self._wait(node, event)
            case events.ActorEnded():
                self._end(node, event)
            case events.BehaviorChanged():
                node.behavior = event.new_behavior
                self.feed.append(event)
            case events.ReuseStarted() | events.ModelReused() | events.ReuseEnded():
                self.savings.apply(event)
            case events.ModelRetried():
                self._spend(node, 0.0, event.unconfirmed_usd)
            case events.RunStopped():
                self.stop = event
            case events.RunResumed():
                self.stop, node.limit = None, event.cost_limit
                for stuck in list(self.stuck.values()):
                    if stuck.activity in ("cost_limit", "api", "mcp"):
                        self._move(stuck, "queued")

    def _create(self, event: events.ActorCreated) -> None:
        parent, granted = self.nodes.get(event.parent_id or ""), event.capabilities
        node = self.nodes[event.child_id] = Node(
            id=event.child_id,
            name=event.name,
            kind=event.kind,
            parent=parent,
            customer=event.customer,
            capabilities=granted,
            behavior=event.behavior,
            item=event.item or "",
            is_item=event.item is not None,
            item_count=event.item_count or 0,
            began=event.timestamp,
            limit=granted.cost_limit,
            phases=[Phase(event.timestamp, "queued", "")],
        )
        if parent:
            parent.children.append(node)
        if parent and node.is_item:
            self.items.setdefault((parent.id, node.name), []).append(node)
        if customer := self.nodes.get(node.customer):
            customer.expected += 1
        for above in node.lineage():
            above.size, above.live = above.size + 1, above.live + 1

    def _go_on(self, node: Node) -> None:
        self._move(node, "running", "model" if node.kind == "agent" else "")

    def _return(self, node: Node, event: events.ToolReturned) -> None:
        if called := node.open_calls.pop(event.call_id or "", None):
            node.recent_calls = (*node.recent_calls, RecentCall(called, event))[-_RECENT_CALLS:]
        if not node.open_calls:
            self._go_on(node)

    def _send(self, node: Node, event: events.MessageSent) -> None:
        self.feed.append(event)
        addressee = self.nodes.get(event.to)
        if addressee and event.kind == "result":
            addressee.expected -= 1
        elif (
            addressee
            and not addressee.ended
            and addressee.activity in ("answer", "message", "results")
        ):
            self._move(addressee, "queued")
        elif event.to == HUMAN and event.kind == "message" and not event.is_reply:
            node.question = event

    def _wait(self, node: Node, event: events.ActorWaits) -> None:
        waiting_for = event.waiting_for
        state = _NOT_BLOCKED.get(waiting_for, "blocked")
        self._move(node, state, "" if state == "queued" else waiting_for, event.detail or "")
        if waiting_for == "approval":
            node.question = event

    def _end(self, node: Node, event: events.ActorEnded) -> None:
        self._move(node, event.status, event.reason or "")
        self._spend(node, 0.0, event.unconfirmed_usd)
        node.ended, node.result_summary = event.timestamp, event.result_summary
        for above in node.lineage():
            above.live -= 1

    def _move(self, node: Node, state: str, activity: str = "", detail: str = "") -> None:
        was_in_trouble = node.in_trouble
        if node.state == "blocked":
            self.waiting[node.activity] -= 1
            self.stuck.pop(node.id, None)
        if (state, activity, detail) != (node.state, node.activity, node.detail):
            node.phases.append(Phase(self.last_timestamp, state, activity))
        node.state, node.activity, node.detail = state, activity, detail
        if state == "blocked":
            self.waiting[activity] += 1
            if activity in NEEDS_A_PERSON:
                self.stuck[node.id] = node
        if node.in_trouble != was_in_trouble:
            for above in node.lineage():
                above.troubled += 1 if node.in_trouble else -1

    def _spend(self, node: Node, cost: float, unconfirmed: float) -> None:
        node.own_cost += cost
        for above in node.lineage() if cost or unconfirmed else ():
            above.cost, above.unconfirmed = above.cost + cost, above.unconfirmed + unconfirmed


def fold(run_id: str, run_events: Iterable[Event]) -> Tree:
    tree = Tree(run_id)
    for event in run_events:
        tree.apply(event)
    return tree


async def load_tree(backend: Backend, run_id: str) -> tuple[Tree, list[Event]]:
    """The run as it stands, and its events."""
    has_died = backend.has_died(run_id)  # asked first, so that no last event is missed
    run_events = await backend.event_reader(run_id)()
    tree = fold(run_id, run_events)
    tree.abandoned = has_died
    return tree, run_events
