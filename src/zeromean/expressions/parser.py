"""Text to a tree, by precedence climbing. The operators bind as they do in Python.

Python's own parser would not do: it knows no backticks, rewrites names such as `µg`, and refuses a column called
`class`.
"""

import math
import re
from typing import NamedTuple

from zeromean.expressions.tree import Call, Constant, ExpressionError, Literal, Name, Node

MAX_LENGTH = 10_000
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
      | (?P<word>\w+)
      | (?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<quoted>`(?:[^`]|``)+`)
      | (?P<symbol>\*\*|//|[<>=!]=|\S)""",
    re.VERBOSE | re.DOTALL,
)
_DATE = re.compile(r"\d{4}-\d\d\b|\d+[-/.]\d+[-/.]\d\d|.*\b[A-Za-z]{3,9}[ -].*\b\d{4}\b")
_CONSTANTS: dict[str, Literal] = {"True": True, "False": False, "None": None}
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_KEYWORDS = ("if", "else", "or", "and", "not", "in")
_CLOSERS = {"(": ")", "[": "]"}

_CHOICE, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 10)
_PRECEDENCE = {
    "if": _CHOICE,
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in", "not"), _COMPARISON),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
    "**": _POWER,
}

_BACKTICKS = "Put a name with spaces or signs in backticks, as in `lot area`."
#: What people type out of habit from other languages, and what to write here.
_REMEDIES = {
    "=": "Compare with `==`.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`.",
    "~": "Write `not`.",
    "AND": "Write `and`.",
    "OR": "Write `or`.",
    "^": "Write a power as `x ** 2`.",
    "?": "Write `A if CONDITION else B`.",
    "is": "Write `missing(x)` or `not missing(x)`.",
    ".": f"There are no attributes or methods: write `lower(x)`, not `x.lower()`. {_BACKTICKS}",
    "[": "A list can only follow `in`. For a piece of a text, use `slice` or `part`.",
    "'": "Close the quotes.",
    '"': "Close the quotes.",
    "`": "Close the backticks.",
}


class _Token(NamedTuple):
    kind: str | None
    text: str
    start: int


def parse(text: str) -> Node:
    """The tree of an expression.

    >>> parse("1 + 2 * x").function
    '+'
    """
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression has over {MAX_LENGTH:,} characters.", "Derive it in several steps.")
    parser = _Parser(text)
    tree = parser.expression()
    parser.expect("")
    return tree


def _too_deep() -> ExpressionError:
    return ExpressionError(f"the expression nests over {MAX_DEPTH} operations.", "Derive it in several steps.")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [_Token(match.lastgroup, match.group(), match.start()) for match in _TOKEN.finditer(text)]
        self._tokens.append(_Token("end", "", len(text)))
        self._position = 0
        self._nesting = 0

    @property
    def _next(self) -> _Token:
        return self._tokens[self._position]

    def _take(self) -> _Token:
        self._position += 1
        return self._tokens[self._position - 1]

    def _accept(self, text: str) -> bool:
        if self._next.text != text:
            return False
        self._take()
        return True

    def expect(self, text: str) -> None:
        if self._accept(text):
            return
        if not text:
            raise self._unexpected(f"Add an operator before it. {_BACKTICKS}")
        if self._next.kind == "end" and text in _CLOSERS.values():
            raise self._unexpected(f"Add `{text}`. If YAML has cut it at a comma, put it in quotes.")
        raise self._unexpected(f"Add `{text}`.")

    def _unexpected(self, remedy: str) -> ExpressionError:
        token = self._next
        if token.kind == "end":
            return ExpressionError(f"{self._text!r} ends too soon.", remedy)
        fact = f"{self._text!r} has an unexpected {token.text!r} at character {token.start + 1}."
        return ExpressionError(fact, _REMEDIES.get(token.text, remedy))

    def _source(self, start: int) -> str:
        """The text from `start` to the last token that was taken."""
        return self._text[start : self._next.start].strip()

    def _call(self, start: int, function: str, *arguments: Node) -> Call:
        depth = 1 + max((argument.depth for argument in arguments if isinstance(argument, Call)), default=0)
        if depth > MAX_DEPTH:
            raise _too_deep()
        return Call(self._source(start), function, arguments, depth)

    def expression(self, precedence: int = _CHOICE) -> Node:
        """An operand, and all the operators after it that bind at least as tightly as `precedence`."""
        self._nesting += 1
        if self._nesting > MAX_DEPTH:
            raise _too_deep()
        start = self._next.start
        node = self._operand()
        while _PRECEDENCE.get(self._next.text, 0) >= precedence:
            node = self._operation(start, node)
        self._nesting -= 1
        return node

    def _operation(self, start: int, left: Node) -> Node:
        precedence = _PRECEDENCE[self._next.text]
        if precedence == _COMPARISON:
            return self._comparisons(start, left)
        operator = self._take().text
        if operator == "if":
            condition = self.expression(_OR)
            self.expect("else")
            return self._call(start, "if", condition, left, self.expression())
        # A power binds to the right, and its exponent may have a sign.
        right = self.expression(_SIGN if operator == "**" else precedence + 1)
        return self._call(start, operator, left, right)

    def _comparisons(self, start: int, left: Node) -> Node:
        """`a < b < c` is `a < b and b < c`."""
        if self._next.text in ("in", "not"):
            return self._membership(start, left)
        operator = self._take().text
        right_start = self._next.start
        right = self.expression(_SUM)
        comparison = self._comparison(start, operator, left, right)
        if self._next.text not in ("<", "<=", ">", ">=", "==", "!="):
            return comparison
        following = self._take().text
        # The middle is evaluated twice, so chains within chains would double the work at each level.
        if isinstance(right, Call) and re.search("[<>=]", right.source):
            raise ExpressionError(f"{right.source!r} compares, and stands between two comparisons.", "Derive it first.")
        second = self._comparison(right_start, following, right, self.expression(_SUM))
        if _PRECEDENCE.get(self._next.text) == _COMPARISON:
            raise self._unexpected("A chain has two comparisons at most. Join more with `and`.")
        return self._call(start, "and", comparison, second)

    def _comparison(self, start: int, operator: str, *sides: Node) -> Node:
        """`sold < '2024-01-31'` compares timestamps, and not text."""
        texts = [side.value for side in sides if isinstance(side, Constant) and isinstance(side.value, str)]
        if operator not in ("==", "!=") and any(map(_DATE.match, texts)):
            sides = tuple(self._call(start, "timestamp", side) for side in sides)
        return self._call(start, operator, *sides)

    def _membership(self, start: int, left: Node) -> Node:
        negated = self._accept("not")
        self.expect("in")
        if self._next.text in _CLOSERS:
            choices = self._items(_CLOSERS[self._take().text])
            test = self._call(start, "in", left, *choices)
        else:
            test = self._call(start, "contains", self.expression(_SUM), left)
        return self._call(start, "not", test) if negated else test

    def _items(self, closer: str) -> list[Node]:
        items = []
        while not self._accept(closer):
            items.append(self.expression())
            if not self._accept(","):
                self.expect(closer)
                break
        return items

    def _operand(self) -> Node:
        kind, text, start = self._next
        if self._accept("not"):
            return self._call(start, "not", self.expression(_NOT))
        if self._accept("-") or self._accept("+"):
            return self._signed(start, text, self.expression(_SIGN))
        if self._accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if kind in ("symbol", "end") or text in _KEYWORDS:
            raise self._unexpected("Give a column, a number or a text in quotes there.")
        if kind == "word" and text[0].isdigit():
            raise self._unexpected(f"Put a name that starts with a digit in backticks: `{text}`.")
        self._take()
        if kind == "number":
            return Constant(text, _number(text), start)
        if kind == "text":
            unescaped = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), text[1:-1])
            return Constant(text, unescaped, start)
        if kind == "quoted":
            return Name(text, text[1:-1].replace("``", "`"))
        if self._accept("("):
            return self._call(start, text, *self._items(")"))
        return Constant(text, _CONSTANTS[text], start) if text in _CONSTANTS else Name(text, text)

    def _signed(self, start: int, sign: str, operand: Node) -> Node:
        # A negative number is a constant, so that it can stand in a list.
        if isinstance(operand, Constant) and isinstance(operand.value, int | float):
            return Constant(self._source(start), -operand.value if sign == "-" else +operand.value, start)
        return self._call(start, "*", Constant(sign, -1 if sign == "-" else 1, start), operand)


def _number(text: str) -> int | float:
    if not math.isfinite(float(text)):
        raise ExpressionError(f"the number {text[:30]} is too large.", "Stay under 1e308.")
    return int(text) if text.replace("_", "").isdigit() and len(text) < 30 else float(text)
