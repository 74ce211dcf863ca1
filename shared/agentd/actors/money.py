"""Prices and costs. Amounts are whole nano-dollars, and rates pico-dollars a token."""

from msgspec import Struct
from msgspec.structs import astuple, replace

NANO = 10**9
US_ONLY_PERCENT = 110  # an account can be set to US-only inference, and only the reply says so


def nanos(dollars: float) -> int:
    return round(dollars * NANO)


def usd(dollars: float) -> str:
    """Dollars for a person: cents, or two more digits for small amounts."""
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens


class Rates(Struct, frozen=True, array_like=True):
    """What a whole request costs when its prompt is longer than `above` tokens."""

    above: int
    input: int
    output: int
    cache_write: int
    cache_read: int


class Price(Struct, frozen=True):
    tiers: tuple[Rates, ...]
    regional: bool = False  # whether the surcharge for US-only inference can apply

    def cost(self, usage: Usage, *, us_only: bool = False) -> int:
        rates = self._rates(usage.prompt_tokens)
        picos = (
            usage.input_tokens * rates.input
            + usage.output_tokens * rates.output
            + usage.cache_creation_input_tokens * rates.cache_write
            + usage.cache_read_input_tokens * rates.cache_read
        )
        return self._round_up(picos, us_only=us_only)

    def saving(self, usage: Usage) -> int:
        """What the cache saved. It is negative for a call that mostly wrote to it."""
        return self.cost(Usage(usage.prompt_tokens, usage.output_tokens)) - self.cost(usage)

    def in_a_batch(self) -> "Price":
        """Half of every rate."""
        halved = (
            Rates(above, *(-(-rate // 2) for rate in rates))
            for above, *rates in map(astuple, self.tiers)
        )
        return Price(tuple(halved), self.regional)

    def most_for_prompt(self, usage: Usage) -> int:
        """What the prompt of a call costs, once its tokens are known but not where it has run."""
        return self.cost(replace(usage, output_tokens=0), us_only=True)

    def worst_case(self, prompt_tokens: int) -> tuple[int, int]:
        """The most that the prompt can cost, and the most that one token of output can."""
        rates = self._rates(prompt_tokens)
        prompt = prompt_tokens * max(rates.input, rates.cache_write)
        return self._round_up(prompt, us_only=True), self._round_up(rates.output, us_only=True)

    def _rates(self, prompt_tokens: int) -> Rates:
        return next((r for r in reversed(self.tiers) if prompt_tokens > r.above), self.tiers[0])

    def _round_up(self, picos: int, *, us_only: bool) -> int:
        percent = US_ONLY_PERCENT if us_only and self.regional else 100
        return -(-picos * percent // 100_000)
