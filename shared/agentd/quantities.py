"""Amounts and durations, as people type them."""

import re

from agentd.actors.limits import MAX_DOLLARS

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_AMOUNT = re.compile(rf"(?:\$|usd|us\$)? *({_NUMBER}(?:e[-+]?\d+)?) *(\$|usd|dollars?|¢|c|cents?)?")
_GROUPED = re.compile(r"\D*[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,}|(?:_\d{3})+)\D*")
_SPAN = re.compile(rf"({_NUMBER}) *([a-z]*) *")
_UNITS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86_400),
}
MAX_SECONDS = 10 * 365 * 86_400


def parse_dollars(value: object) -> float:
    """`2.5`, `$2.50`, `2 USD` or `50c`. `1,500` is refused: it reads two ways."""
    text = str(value).strip().lower()
    if _GROUPED.fullmatch(text):
        text = re.sub("[,_]", "", text)
    if not (found := _AMOUNT.fullmatch(text)):
        hint = "with a point and no comma, " if "," in text else ""
        raise ValueError(f'"{value}" is not an amount. Write dollars, {hint}such as 2.50.')
    dollars = float(found[1]) / (100 if (found[2] or "").startswith(("c", "¢")) else 1)
    if dollars > MAX_DOLLARS:
        raise ValueError(f"{value} is over the limit of ${MAX_DOLLARS:,}.")
    return dollars


def parse_seconds(value: object) -> float:
    """`90`, `90s`, `10 min` or `1h30m`."""
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    spans = _SPAN.findall(text)
    if not spans or _SPAN.sub("", text) or any(unit not in _UNITS for _, unit in spans):
        raise ValueError(f'"{value}" is not a duration. Write seconds, or 90s, 10m, 2h.')
    seconds = sum(float(number) * _UNITS[unit] for number, unit in spans)
    if seconds > MAX_SECONDS:
        raise ValueError(f"{value} is longer than ten years.")
    return seconds
