"""From one stage's YAML to its typed options, with a message for every mistake."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import inspect, structs

from zeromean.core.errors import nearest, suggestion
from zeromean.core.stage import Stage
from zeromean.pipeline.nodes import Node


def configured(kind: type[Stage], word: str, node: Node, mistakes: list[str]) -> Stage | None:
    """The stage, unless it adds to `mistakes`."""
    fields = {field.encode_name: field for field in structs.fields(kind)}
    if not (node.is_null or isinstance(node.value, dict)):
        main = next((name for name in fields if name != "columns"), "columns")
        mistakes.append(f"{node.place}: {word}: options need names, as in `{word}: {{{main}: ...}}`.")
        return None
    given, values, before = dict(node.entries), {}, len(mistakes)
    if kind.rest and kind.rest not in given:
        # A number under a name like that of an option, as in `sed: 1`, is that option mistyped.
        own = [key for key in given if not nearest(key, fields, 0.75)]
        given[kind.rest] = Node({key: given.pop(key) for key in own}, node.place)
    for key, value in given.items():
        place = f"{value.place}: {word}"
        if key not in fields:
            hint = suggestion(key, fields)
            if ":" in key:
                hint = "Put a space after the colon."
            elif value.is_blank and len(given) > 1:
                hint = "If it belongs to a list, put that in [brackets]."
            mistakes.append(f"{place}: unknown option {key!r}. {hint}")
        elif value.is_blank:
            comma = " A comma needs quotes: ','." if key in ("decimal", "thousands", "delimiter") else ""
            mistakes.append(f"{place}: `{key}` has no value. Give it one, or remove it.{comma}")
        else:
            try:
                values[fields[key].name] = converted(value, fields[key].type)
            except msgspec.ValidationError:
                mistakes.append(f"{place}: {_wrong_value(kind, key, value, fields[key].type)}")
    meant = {key if key in fields else nearest(key, fields) for key in given}
    for key, field in fields.items():
        if field.required and key not in meant:
            mistakes.append(f"{node.place}: {word}: needs `{key}`: {described(field.type)}.")
    if len(mistakes) > before:
        return None
    try:
        return kind(**values)
    except ValueError as error:
        mistakes.append(f"{node.place}: {word}: {error}")
        return None


def converted(node: Node, type: Any) -> Any:
    """`1e-5` is a number where a number can stand, and `no` or `010` is a name where only a name can."""
    with suppress(msgspec.ValidationError):
        return msgspec.convert(node.data(), type)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(node.data(as_typed=True), type)
    return msgspec.convert(node.data(as_typed=True), type, strict=False)


def _wrong_value(kind: type[Stage], key: str, node: Node, type: Any) -> str:
    typed = node.data(as_typed=True)
    if isinstance(typed, str) and (reply := kind.confusions.get(typed.casefold())):
        return f"{typed!r} {reply}"
    if key == kind.rest and isinstance(typed, dict):
        return f"cannot take {', '.join(f'{k}: {v}' for k, v in typed.items())}. Give {described(type)}."
    choices = re.findall(r"`([^`]+)`", described(type))
    close = nearest(typed, choices) if isinstance(typed, str) else None
    shown = repr(typed) if isinstance(typed, str) else repr(typed).replace("'", "")
    return f"`{key}` cannot be {shown[:80]}. " + (f"Did you mean {close!r}?" if close else f"Give {described(type)}.")


def described(type: Any) -> str:
    """An option's type in words."""
    return _words(inspect.type_info(type))


def _words(info: inspect.Type) -> str:
    if isinstance(info, inspect.Metadata):
        return _words(info.type)
    if isinstance(info, inspect.UnionType):
        return " or ".join(_words(each) for each in info.types if not isinstance(each, inspect.NoneType))
    if isinstance(info, inspect.LiteralType):
        return " or ".join(f"`{value}`" for value in info.values)
    if isinstance(info, inspect.IntType | inspect.FloatType):
        bounds = "".join(f" {word} {end:g}" for word, end in (("from", info.ge), ("to", info.le)) if end is not None)
        return ("a whole number" if isinstance(info, inspect.IntType) else "a number") + bounds
    if isinstance(info, inspect.TupleType):
        return f"a list of {len(info.item_types)} (each {_words(info.item_types[0])})"
    if isinstance(info, inspect.CollectionType):
        length = f" of {info.min_length}" if info.min_length and info.min_length == info.max_length else ""
        return f"a list{length} (each {_words(info.item_type)})"
    if isinstance(info, inspect.DictType):
        return f"names, each with {_words(info.value_type)}"
    return "`true` or `false`" if isinstance(info, inspect.BoolType) else "text"
