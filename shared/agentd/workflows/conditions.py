"""Whether an `if` or an `until` is true. Text counts as a command, a model or a person means it."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import nodes

from agentd.workflows.expressions import Expression, evaluate, parse, part_of, render

Scope = Mapping[str, Any]

_FALSE = ("false", "no", "off", "0")
# After any marks, and an opening code fence. `0.5` and `no-cache.txt` are one word each.
_FIRST_WORD = re.compile(r"(?:\s*```\w*\n)?[\W_]*([^\W_]+(?:[-./_][^\W_]+|,\d+)*)")


def is_true(condition: str, scope: Scope) -> bool:
    return _test_for(condition)(scope)


@lru_cache(maxsize=1024)
def _test_for(condition: str) -> Callable[[Scope], bool]:
    match parse(condition):
        case (Expression() as only,):
            return _test(only, only.tree)
    return lambda scope: _says_yes(render(condition, scope))


def _test(whole: Expression, tree: nodes.Expr) -> Callable[[Scope], bool]:
    """Takes `and`, `or` and `not` apart, since Jinja would count "No." as true in them."""
    if isinstance(tree, nodes.Not):
        operand = _test(whole, tree.node)
        return lambda scope: not operand(scope)
    if isinstance(tree, nodes.And | nodes.Or):
        sides = _test(whole, tree.left), _test(whole, tree.right)
        combine = all if isinstance(tree, nodes.And) else any
        return lambda scope: combine(side(scope) for side in sides)
    part = whole if tree is whole.tree else part_of(whole, tree)
    return lambda scope: _says_yes(evaluate(part, scope))


def _says_yes(value: Any) -> bool:
    if not isinstance(value, str):
        return bool(value)
    first = _FIRST_WORD.match(value)
    return first[1].lower() not in _FALSE if first else bool(value.strip())
