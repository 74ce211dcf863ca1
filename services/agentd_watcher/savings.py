"""What a run has saved by reusing an earlier one, as a fold over its events."""

from collections import Counter

from agentd.actors import events

ReuseEvent = events.ReuseStarted | events.ModelReused | events.ReuseEnded


class Savings:
    def __init__(self) -> None:
        self.earlier_run_id: str | None = None
        self.calls = 0
        self.usd = 0.0
        self.reasons: Counter[str] = Counter()  # the actors that went on alone, by why

    def apply(self, event: ReuseEvent) -> None:
        match event:
            case events.ReuseStarted():
                self.earlier_run_id = event.earlier_run_id
            case events.ModelReused():
                self.calls, self.usd = self.calls + 1, self.usd + event.saved_usd
            case events.ReuseEnded():
                self.reasons[event.reason] += 1
