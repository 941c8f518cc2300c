"""YAML as it was typed, with its line numbers. What a scalar means is left to the option that takes it."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from zeromean.core.errors import ZeromeanError

_MAX_NODES = 1_000_000  # aliases can expand a small file into billions
_NULLS = ("", "~", "null", "Null", "NULL", "None")  # `none` is a value of its own, as of `compression`
_FLAGS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\.?inf|\.?nan", re.I)
#: By a phrase of PyYAML's message, since its errors have no codes.
_REMEDIES = {
    "escape": "Write the path with forward slashes, or in 'single quotes'.",
    "alias": "Put quotes around a text that starts with *.",
    "'\\t'": "Use spaces in place of tabs.",
    "'`'": "Remove the ``` lines that came with the copied text.",
    "single document": "Keep one pipeline in a file.",
}
_LOOKALIKES = {"\xa0": "no-break spaces", "\u3000": "ideographic spaces", "\uff1a": "fullwidth colons"}


class Place(NamedTuple):
    """Where something was typed: a file and its line, or a name alone such as `--set cache`."""

    name: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.name}:{self.line}" if self.line else self.name


class Mistake(ZeromeanError):
    """One mistake in a pipeline, and the stage that it is in."""

    def __init__(self, place: Place, fact: str, remedy: str = "", stage: str = "") -> None:
        super().__init__(fact, remedy, place=f"{place}: {stage}" if stage else str(place))
        self.line = place.line

    def __str__(self) -> str:
        """On one line, since it stands in a list of mistakes."""
        return f"{self.place}: {self.fact} {self.remedy}".strip()


@dataclass
class Node:
    """A scalar as the text that was typed, a list or a mapping."""

    value: "str | list[Node] | dict[str, Node]"
    #: For a value in a mapping, the place of its key.
    place: Place
    quoted: bool = False

    @classmethod
    def of(cls, data: Any, place: Place) -> "Node":
        """From plain Python data, in which text is always text."""
        if isinstance(data, dict):
            return cls({str(key): cls.of(value, place) for key, value in data.items()}, place)
        if isinstance(data, list | tuple):
            return cls([cls.of(item, place) for item in data], place)
        return cls("null" if data is None else str(data), place, isinstance(data, str))

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.value in _NULLS

    @property
    def is_blank(self) -> bool:
        return not self.quoted and self.value == ""

    @property
    def entries(self) -> "dict[str, Node]":
        """Empty unless it is a mapping."""
        return self.value if isinstance(self.value, dict) else {}

    def data(self, as_typed: bool = False) -> Any:
        """Plain Python data, with every scalar as text if `as_typed`."""
        if isinstance(self.value, list):
            return [node.data(as_typed) for node in self.value]
        if isinstance(self.value, dict):
            return {key: node.data(as_typed) for key, node in self.value.items()}
        text = self.value
        if as_typed or self.quoted:
            return text
        if _NUMBER.fullmatch(text):
            plain = re.sub(r"_|\.(?=[in])", "", text.lower())  # YAML's .inf is Python's inf
            return int(plain) if plain.lstrip("+-").isdigit() else float(plain)
        return None if self.is_null else _FLAGS.get(text.lower(), text)


def stage_items(root: Node) -> list[Node]:
    """The entries of `stages`, if that is a list. A bare name becomes `name:`, with no options yet."""
    stages = root.entries.get("stages")
    items = stages.value if stages and isinstance(stages.value, list) else []
    for item in items:
        if item.value and isinstance(item.value, str):
            item.value = {item.value: Node("", item.place)}
    return items


def parse(text: bytes | str, name: str, mistakes: list[Mistake], numbered: bool = True) -> Node:
    """A bad or repeated key is added to `mistakes`. Invalid YAML raises a `Mistake`."""
    file, count = Place(name), 0

    def place_of(mark: Any) -> Place:
        return Place(name, mark.line + 1) if numbered else file

    def convert(node: Any, place: Place) -> Node:
        nonlocal count
        count += 1
        if count > _MAX_NODES:
            raise Mistake(file, f"expands to more than {_MAX_NODES:,} values.", "Use fewer aliases.")
        if isinstance(node, yaml.ScalarNode):
            return Node(node.value, place, bool(node.style))
        if isinstance(node, yaml.SequenceNode):
            return Node([convert(item, place_of(item.start_mark)) for item in node.value], place)
        entries: dict[str, Node] = {}
        for key, value in node.value:
            key_place = place_of(key.start_mark)
            if not isinstance(key.value, str):
                mistakes.append(Mistake(key_place, "a key must be a name.", "Check the brackets."))
            elif key.value in entries:
                fact = f"{key.value!r} is given twice, first at {entries[key.value].place}."
                mistakes.append(Mistake(key_place, fact, "Keep one."))
            else:
                entries[key.value] = convert(value, key_place)
        if "<<" in entries and entries["<<"].entries:  # YAML's merge of another mapping
            entries = entries.pop("<<").entries | entries
        return Node(entries, place)

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return Node("", file) if root is None else convert(root, place_of(root.start_mark))
    except yaml.MarkedYAMLError as error:
        opened = error.context_mark if error.context and "flow" in error.context else None
        fact = ", ".join(filter(None, [error.context, error.problem]))
        remedy = _remedy(fact, getattr(error.problem_mark, "buffer", ""))
        raise Mistake(place_of(opened or error.problem_mark), f"this is not YAML: {fact}.", remedy) from None
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":  # it was decoded
            raise Mistake(file, f"holds the control character {chr(error.character)!r}.", "Remove it.") from None
        raise Mistake(file, f"is not UTF-8 text ({error.reason}).", "Save it as UTF-8.") from None
    except RecursionError:
        raise Mistake(file, "is nested without end.", "Check its aliases.") from None


def _remedy(fact: str, text: str) -> str:
    for words, remedy in _REMEDIES.items():
        if words in fact:
            return remedy
    code = re.sub("#.*", "", text)
    if odd := [name for character, name in _LOOKALIKES.items() if character in code]:
        return f"The file has {odd[0]}, which YAML takes for text. Retype them as plain spaces and colons."
    return "Check the indentation, brackets and quotes."
