"""What one worker's calls of the model have come to since it started, for `/metrics`."""

from collections import Counter

from agentd.actors.money import Usage


class Tally:
    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()  # by model
        self.nano_dollars: Counter[str] = Counter()  # by model
        self.tokens: Counter[tuple[str, str]] = Counter()  # by model and kind of token
        self.faults: Counter[str] = Counter()  # calls that brought no reply, by kind of fault

    def count_call(self, model: str, usage: Usage, cost: int) -> None:
        self.calls[model] += 1
        self.nano_dollars[model] += cost
        self.tokens[model, "input"] += usage.input_tokens
        self.tokens[model, "output"] += usage.output_tokens
        self.tokens[model, "cache_write"] += usage.cache_creation_input_tokens
        self.tokens[model, "cache_read"] += usage.cache_read_input_tokens
