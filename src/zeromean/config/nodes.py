"""YAML as it was typed, with its line numbers. What a scalar means is left to the option that takes it."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import yaml

from zeromean.core.errors import ZeromeanError

_MOST_NODES = 1_000_000  # aliases can unfold a small file into billions
_WORDS = dict.fromkeys(("", "~", "null", "none")) | dict.fromkeys(("true", "yes", "on"), True)
_WORDS |= dict.fromkeys(("false", "no", "off"), False)
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\.?inf|\.?nan", re.I)


@dataclass
class Node:
    value: "str | list[Node] | dict[str, Node]"
    #: As in `pipeline.yaml:7`. For a value in a mapping it is the key's.
    place: str
    quoted: bool = False

    @property
    def is_null(self) -> bool:
        return not self.quoted and isinstance(self.value, str) and self.value in ("", "~", "null")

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
            digits = text.replace("_", "")
            return (
                int(digits)
                if digits.lstrip("+-").isdigit()
                else float(digits.lstrip("+").replace(".i", "i").replace(".n", "n"))
            )
        return _WORDS.get(text.lower(), text) if text != "none" else text


def parse(text: bytes | str, name: str, mistakes: list[str], numbered: bool = True) -> Node:
    """A key given twice goes into `mistakes`. Text that is no YAML is an error."""
    count = 0

    def place(mark: Any) -> str:
        return f"{name}:{mark.line + 1}" if numbered else name

    def convert(node: Any, at: str) -> Node:
        nonlocal count
        if (count := count + 1) > _MOST_NODES:
            raise ZeromeanError(f"{name}: unfolds to more than {_MOST_NODES:,} values. Use fewer aliases.")
        if isinstance(node, yaml.ScalarNode):
            return Node(node.value, at, bool(node.style))
        if isinstance(node, yaml.SequenceNode):
            return Node([convert(each, place(each.start_mark)) for each in node.value], at)
        entries: dict[str, Node] = {}
        for key, value in node.value:
            here = place(key.start_mark)
            if not isinstance(key.value, str):
                mistakes.append(f"{here}: a key must be a name. Check the brackets.")
            elif key.value in entries:
                mistakes.append(f"{here}: {key.value!r} is given twice, first at {entries[key.value].place}. Keep one.")
            else:
                entries[key.value] = convert(value, here)
        merged = entries.pop("<<").value if isinstance(entries.get("<<", Node("", "")).value, dict) else {}
        return Node({**merged, **entries}, at)  # type: ignore[dict-item]

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return Node("", name) if root is None else convert(root, place(root.start_mark))
    except yaml.MarkedYAMLError as error:
        opened = error.context_mark if error.context and "flow" in error.context else None
        remedy = (
            "Indent with spaces." if "'\\t'" in str(error.problem) else "Check the indentation, brackets and quotes."
        )
        if "alias" in f"{error.context} {error.problem}":
            remedy = "Put quotes around a text that starts with *."
        if odd := re.search("[\xa0\u3000\uff1a]", error.problem_mark.buffer or "" if error.problem_mark else ""):
            remedy = f"The file has {unicodedata.name(odd[0]).lower()}s, which YAML takes for text. Type them anew."
        fact = ", ".join(filter(None, [error.context, error.problem]))
        raise ZeromeanError(f"{place(opened or error.problem_mark)}: this is not YAML: {fact}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        raise ZeromeanError(f"{name}: is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except RecursionError:
        raise ZeromeanError(f"{name}: is nested without end. Check its aliases.") from None
