"""Which model a name means, what it costs, and how large its window is."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from agentd.actors.blueprint import Model
from agentd.actors.money import Price, Rates

ALIASES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}
_CLAUDE_CODE_NAMES = {"default": "sonnet", "opusplan": "opus"}
DEFAULT_WINDOW = 200_000
_RATES = ("input_mtok", "output_mtok", "cache_write_mtok", "cache_read_mtok")


def model_id(name: str) -> str:
    lower = name.strip().lower().removesuffix("[1m]")
    lower = _CLAUDE_CODE_NAMES.get(lower, lower)
    return ALIASES.get(lower, lower if lower.startswith("claude-") else name.strip())


@lru_cache(maxsize=256)
def known_model(name: str) -> Model | None:
    from genai_prices.data_snapshot import get_snapshot  # slow to import, and seldom needed
    from genai_prices.types import TieredPrices

    try:
        _, info = get_snapshot().find_provider_model(model_id(name), None, "anthropic", None)
    except LookupError:
        return None
    prices = info.get_prices(datetime.now(UTC))
    listed: list[Any] = [getattr(prices, rate, None) or prices.input_mtok for rate in _RATES]
    if not all(listed):
        return None

    def picos(price: Decimal | TieredPrices, above: int) -> int:
        if isinstance(price, TieredPrices):
            price = next((t.price for t in price.tiers[::-1] if t.start <= above), price.base)
        return int(price * 10**6)

    starts = {0, *(t.start for p in listed if isinstance(p, TieredPrices) for t in p.tiers)}
    tiers = tuple(Rates(start, *(picos(p, start) for p in listed)) for start in sorted(starts))
    return Model(model_id(name), Price(tiers, regional=True), info.context_window or DEFAULT_WINDOW)


def priced_model(name: str, input: float, output: float) -> Model:
    """A model at the user's own price, in dollars per million tokens."""
    rates = (round(dollars * 10**6) for dollars in (input, output, input * 1.25, input * 0.1))
    known = known_model(name)
    return Model(
        model_id(name), Price((Rates(0, *rates),)), known.window if known else DEFAULT_WINDOW
    )
