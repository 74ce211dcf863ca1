"""`${{ … }}`, on Jinja's sandbox. A value is never evaluated again."""

import re
from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import msgspec
from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, nodes
from jinja2.environment import TemplateExpression
from jinja2.filters import do_float, do_int
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agentd.actors.blueprint import OPENING
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.errors import suggest
from agentd.text import as_text, parse_json

_STRING = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """
_HYPHENATED = re.compile(rf"{_STRING} | (?<![\w.]) (steps|inputs) \. (\w+(?:-\w+)+|\d\w*)", re.X)


class ExpressionError(ValueError):
    pass


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A key comes before a method of the same name."""
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        if isinstance(obj, Mapping) and not hasattr(obj, attribute):
            return self._in_any_case(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str) and isinstance(obj, Mapping):
            return self.getattr(obj, argument)
        return super().getitem(obj, argument)

    def _in_any_case(self, mapping: Mapping[Any, Any], key: str) -> Any:
        """A table's column may be `Title` in one export and `title` in the next."""
        alike = [name for name in mapping if str(name).casefold() == key.casefold()]
        if len(alike) == 1:
            return mapping[alike[0]]
        return self.undefined(f'there is no key "{key}". {suggest(key, map(str, mapping))}')

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, Sized) else side for side in (left, right)]
        repeats = isinstance(left, Sized) or isinstance(right, Sized)
        bits = int(left).bit_length() * right if operator == "**" else 0
        if bits > 4096 or (repeats and sizes[0] * sizes[1] > MAX_BYTES):
            raise ExpressionError("the value would be too large")
        return super().call_binop(context, operator, left, right)


def _strict(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja's `int` and `float` make 0 of `1,234.5`. Here that fails, unless a default is given."""

    def to_number(value: Any, *arguments: Any, **named: Any) -> Any:
        is_misread = (
            isinstance(value, str) and re.search("[1-9]", value) and not (arguments or named)
        )
        if is_misread and convert(value, None) is None:
            raise ExpressionError(f'"{value[:60]}" is not a plain number, such as 1234.5')
        return convert(value, *arguments, **named)

    return to_number


_jinja = _Environment(undefined=StrictUndefined)
_jinja.filters["fromjson"] = parse_json
_jinja.filters |= {"int": _strict(do_int), "float": _strict(do_float)}
# Every worker has to reach the same value, so nothing may be random.
del _jinja.filters["random"], _jinja.globals["lipsum"]


@dataclass(frozen=True)
class Expression:
    source: str
    tree: nodes.Expr
    compiled: Callable[..., Any]
    references: frozenset[tuple[str, ...]]  # such as ("steps", "plan", "result") or ("item",)
    comparisons: tuple[tuple[tuple[str, ...], Any], ...]  # of a reference with a constant


def _chain(node: nodes.Node) -> tuple[str, ...] | None:
    match node:
        case nodes.Name(name=name):
            return (name,)
        case (
            nodes.Getattr(node=base, attr=key)
            | nodes.Getitem(node=base, arg=nodes.Const(value=key))
        ):
            above = _chain(base)
            return (*above, str(key)) if above else None
    return None


def _references(node: nodes.Node) -> Iterator[tuple[str, ...]]:
    if chain := _chain(node):
        if chain[0] not in _jinja.globals and chain != ("null",):
            yield chain
    else:
        for child in node.iter_child_nodes():
            yield from _references(child)


def _comparisons(tree: nodes.Node) -> Iterator[tuple[tuple[str, ...], Any]]:
    for comparison in tree.find_all(nodes.Compare):
        operand = comparison.ops[0]
        if operand.op in ("in", "notin"):
            continue
        if (chain := _chain(comparison.expr)) and isinstance(operand.expr, nodes.Const):
            yield chain, operand.expr.value


def _compile(source: str) -> Expression:
    code = _HYPHENATED.sub(lambda m: f'{m[1]}["{m[2]}"]' if m[1] else m[0], source)
    compiled = _jinja.compile_expression(code, undefined_to_none=False)
    template = _jinja.parse(f"{{{{ {code} }}}}")
    references, comparisons = frozenset(_references(template)), tuple(_comparisons(template))
    return Expression(
        source.strip(), next(template.find_all(nodes.Expr)), compiled, references, comparisons
    )


def part_of(whole: Expression, tree: nodes.Expr) -> Expression:
    """One operand of an expression, to be evaluated by itself."""
    template = nodes.Template(
        [nodes.Assign(nodes.Name("result", "store"), tree, lineno=1)], lineno=1
    )
    compiled = TemplateExpression(_jinja.from_string(template), undefined_to_none=False)
    return replace(whole, tree=tree, compiled=compiled)


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[str | Expression, ...]:
    parts: list[str | Expression] = []
    while OPENING in text:
        before, _, rest = text.partition(OPENING)
        problem = "it is not closed with }}"
        for tried, closing in enumerate(re.finditer(r"(?=\}\})", rest[:10_000])):
            try:  # a }} may also stand in a string or close a mapping
                parts += [before, _compile(rest[: closing.start()])]
            except (TemplateSyntaxError, RecursionError, SyntaxError, ValueError) as error:
                problem = problem if tried else str(error)
            else:
                text = rest[closing.start() + 2 :]
                break
        else:
            raise ExpressionError(f"bad expression {OPENING}{rest[:40]}: {problem}.")
    return tuple(part for part in [*parts, text] if part != "")


def expressions_in(value: Any) -> Iterator[Expression]:
    if isinstance(value, str) and OPENING in value:
        yield from (part for part in parse(value) if isinstance(part, Expression))
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from expressions_in(item)


def mentions(value: Any, *prefix: str) -> bool:
    """Whether an expression in the value refers to that, as in `"steps", "plan"`."""
    references = (r for expression in expressions_in(value) for r in expression.references)
    return any(reference[: len(prefix)] == prefix for reference in references)


def _plain(value: Any) -> Any:
    if isinstance(value, Undefined):
        str(value)  # raises, with the name of what is missing
    if isinstance(value, str):
        return str(value)
    if callable(value):
        raise ExpressionError("there is no key of that name")
    return list(value)


def evaluate(expression: Expression, scope: Mapping[str, Any]) -> Any:
    try:
        data = msgspec.json.encode(expression.compiled(**scope, null=None), enc_hook=_plain)
    except Exception as error:  # an expression can raise whatever Python can
        raise ExpressionError(f"{OPENING} {expression.source} }}}}: {error}") from None
    return msgspec.json.decode(data)


def render_text(text: str, scope: Mapping[str, Any]) -> str:
    if OPENING not in text:
        return text
    rendered = "".join(
        p if isinstance(p, str) else as_text(evaluate(p, scope)) for p in parse(text)
    )
    if len(rendered) > MAX_BYTES:
        raise ExpressionError(f"the text is {TOO_LARGE}")
    return rendered


def render(value: Any, scope: Mapping[str, Any]) -> Any:
    """Text that is one expression and nothing else gives that expression's own type."""
    if isinstance(value, dict):
        return {key: render(item, scope) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, scope) for item in value]
    if not isinstance(value, str) or OPENING not in value:
        return value
    match parse(value.strip()):
        case (Expression() as only,):
            return evaluate(only, scope)
    return render_text(value, scope)
