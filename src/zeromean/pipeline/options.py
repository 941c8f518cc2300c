"""From one stage's YAML to its typed options, with a message for every mistake."""

from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect, structs

from zeromean.core.errors import nearest, suggestion
from zeromean.core.stage import Stage
from zeromean.pipeline.nodes import Mistake, Node

#: Options that an example explains better than their type does.
_EXAMPLES = {
    "columns": "a column's name, or a list such as `[age, income]`",
    "shares": "each split a share from 0 to 1, as in `{train: 0.8, test: 0.2}`",
    "types": "a mapping such as `{zip: text, price: number}`",
    "files": "a mapping such as `{image: 'jpeg/{name}.jpg'}`",
    "join": "a mapping such as `{path: patients.csv, key: patient}`, or a list of those",
}


def configured(kind: type[Stage], word: str, node: Node, mistakes: list[Mistake]) -> Stage | None:
    """The stage with the options in `node`. If they are wrong, it adds to `mistakes` and returns None."""
    fields = _fields(kind)
    if not (node.is_null or isinstance(node.value, dict)):
        main = next((name for name in fields if name not in ("columns", "except")), "columns")
        mistakes.append(Mistake(node.place, f"options need names, as in `{word}: {{{main}: ...}}`.", stage=word))
        return None
    given, values, mistakes_before = _given(kind, node), {}, len(mistakes)
    for key, value in given.items():
        if key not in fields:
            remedy = suggestion(key, fields)
            if ":" in key:
                remedy = "Put a space after the colon."
            elif value.is_blank and len(given) > 1:
                remedy = "If it belongs to a list, put that in [brackets]."
            mistakes.append(Mistake(value.place, f"unknown option {key!r}.", remedy, word))
        elif value.is_blank:
            comma = " A comma needs quotes: ','." if key in ("decimal", "thousands", "delimiter") else ""
            mistakes.append(Mistake(value.place, f"`{key}` has no value.", f"Give it one, or remove it.{comma}", word))
        else:
            try:
                values[fields[key].name] = converted(value, fields[key].type)
            except msgspec.ValidationError:
                fact, remedy = _wrong_value(kind, key, value, fields[key].type)
                mistakes.append(Mistake(value.place, fact, remedy, word))
    meant = {key if key in fields else nearest(key, fields) for key in given}
    for key, field in fields.items():
        if field.required and key not in meant:
            mistakes.append(Mistake(node.place, f"needs `{key}`.", _remedy(key, field.type), word))
    if len(mistakes) > mistakes_before:
        return None
    try:
        return kind(**values)
    except ValueError as error:
        mistakes.append(Mistake(node.place, str(error), stage=word))
        return None


def _given(kind: type[Stage], node: Node) -> dict[str, Node]:
    """The options by name. For a stage such as `split: {train: 0.8}`, the other keys are gathered under its `rest`."""
    given = dict(node.entries)
    if not kind.rest or kind.rest in given:
        return given
    options, rest = _fields(kind).keys() - {kind.rest}, {}
    for key, value in node.entries.items():
        # A name like that of an option, as in `sed: 1`, is that option mistyped. But `fold1: 0.2` is a share.
        is_share = key not in options and isinstance(value.data(), float)
        if is_share or not nearest(key, options, 0.75):
            rest[key] = given.pop(key)
    return given | {kind.rest: Node(rest, node.place)}


@cache
def _fields(kind: type[Stage]) -> dict[str, structs.FieldInfo]:
    """By their names in YAML. msgspec evaluates the annotations in each call, which is slow."""
    return {field.encode_name: field for field in structs.fields(kind)}


def converted(node: Node, type: Any) -> Any:
    """Reads a value by the option's type: `1e-5` may be a number, and `no` or `010` may be a column's name."""
    with suppress(msgspec.ValidationError):
        return msgspec.convert(node.data(), type)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(node.data(as_typed=True), type)
    return msgspec.convert(node.data(as_typed=True), type, strict=False)


def _wrong_value(kind: type[Stage], key: str, node: Node, type: Any) -> tuple[str, str]:
    """The fact and the remedy."""
    typed = node.data(as_typed=True)
    if key == kind.rest and isinstance(typed, dict):
        entries = ", ".join(f"{name}: {value}" for name, value in typed.items())
        return f"cannot take {entries}.", _remedy(key, type)
    if not isinstance(typed, str):
        without_quotes = repr(typed).replace("'", "")
        return f"`{key}` cannot be {without_quotes[:80]}.", _remedy(key, type)
    if reply := kind.confusions.get(typed.casefold()):
        return f"{typed!r} {reply}", ""
    close = nearest(typed, _choices(inspect.type_info(type)))
    return f"`{key}` cannot be {repr(typed)[:80]}.", f"Did you mean {close!r}?" if close else _remedy(key, type)


def _remedy(key: str, type: Any) -> str:
    if key == "path":
        takes_splits = len(_alternatives(inspect.type_info(type))) > 1
        return "Give a path, or a mapping such as `{train: a.csv, test: b.csv}`." if takes_splits else "Give a path."
    form = _EXAMPLES.get(key) or described(type)
    return "Give one name or text, not a list or a mapping." if form == "text" else f"Give {form}."


def _alternatives(info: inspect.Type) -> list[inspect.Type]:
    if isinstance(info, inspect.Metadata):
        return _alternatives(info.type)
    if isinstance(info, inspect.UnionType):
        return [alternative for member in info.types for alternative in _alternatives(member)]
    return [] if isinstance(info, inspect.NoneType) else [info]


def _choices(info: inspect.Type) -> list[str]:
    """The words that an option can be."""
    words = []
    for alternative in _alternatives(info):
        if isinstance(alternative, inspect.LiteralType):
            words += [str(value) for value in alternative.values]
        elif isinstance(alternative, inspect.BoolType):
            words += ["true", "false"]
    return words


def described(type: Any) -> str:
    """An option's type in words.

    >>> described(int | list[int] | dict[str, float])
    'a whole number, or a list of whole numbers, or a mapping from names to numbers'
    """
    return _words(inspect.type_info(type))


def _words(info: inspect.Type, plural: bool = False) -> str:
    phrases = [_phrase(alternative, plural) for alternative in _alternatives(info)]
    return (" or " if plural else ", or ").join(phrases)


def _phrase(info: inspect.Type, plural: bool) -> str:
    def noun(word: str) -> str:
        return f"{word}s" if plural else f"a {word}"

    if isinstance(info, inspect.LiteralType | inspect.BoolType):
        return " or ".join(f"`{word}`" for word in _choices(info))
    if isinstance(info, inspect.IntType | inspect.FloatType):
        bounds = "".join(f" {word} {end:g}" for word, end in (("from", info.ge), ("to", info.le)) if end is not None)
        return noun("whole number" if isinstance(info, inspect.IntType) else "number") + bounds
    if isinstance(info, inspect.TupleType):
        return f"{noun('list')} of {len(info.item_types)} {_words(info.item_types[0], plural=True)}"
    if isinstance(info, inspect.CollectionType):
        length = f"{info.min_length} " if info.min_length and info.min_length == info.max_length else ""
        return f"{noun('list')} of {length}{_words(info.item_type, plural=True)}"
    if isinstance(info, inspect.DictType):
        return f"{noun('mapping')} from names to {_words(info.value_type, plural=True)}"
    return "strings" if plural else "text"
