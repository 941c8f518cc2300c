"""The options in a list of stages under the names that scikit-learn gives parameters, such as `fit_stats__ddof`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from msgspec import NODEFAULT, structs

from zeromean.core.errors import suggestion
from zeromean.pipeline.names import STAGES


class _Item(NamedTuple):
    position: int
    word: str
    options: Mapping[str, Any]


def options_of(stages: Any) -> dict[str, Any]:
    """Those that are given, and the defaults of the rest. A mistake is passed over, since `fit` will name it."""
    found: dict[str, Any] = {}
    for name, item in _items(stages).items():
        options = _defaults(item.word) | dict(item.options)
        found |= {f"{name}__{str(key).replace('-', '_')}": value for key, value in options.items()}
    return found


def with_option(stages: Sequence[Any], key: str, value: Any) -> list[Any]:
    """A new list, since the caller's may be shared by many estimators."""
    name, _, option = key.partition("__")
    items = _items(stages)
    if (item := items.get(name.replace("-", "_"))) is None:
        raise ValueError(f"Invalid parameter {key!r}: there is no stage {name!r}. {suggestion(name, items)}")
    defaults = _defaults(item.word)
    known = {str(known).replace("-", "_"): known for known in (*defaults, *item.options)}
    takes_any = item.word not in STAGES or STAGES[item.word].rest is not None
    if option.replace("-", "_") not in known and not takes_any:
        raise ValueError(f"Invalid parameter {key!r}: {item.word} has no such option. {suggestion(option, known)}")
    option = known.get(option.replace("-", "_"), option if item.word in STAGES else option.replace("_", "-"))
    if option not in item.options and option in defaults and value is defaults[option]:
        return stages  # type: ignore[return-value]
    changed = list(stages)
    changed[item.position] = {item.word: {**item.options, option: value}}
    return changed


def _items(stages: Any) -> dict[str, _Item]:
    items = []
    for position, stage in enumerate(stages if isinstance(stages, list | tuple) else ()):
        word, options = next(iter(stage.items())) if isinstance(stage, Mapping) and len(stage) == 1 else (stage, None)
        if isinstance(word, str) and isinstance(options, Mapping | None):
            items.append(_Item(position, word, options or {}))
    names = [PurePath(item.word).stem.replace("-", "_") for item in items]
    totals, seen, named = Counter(names), Counter[str](), {}
    for name, item in zip(names, items, strict=True):
        seen[name] += 1
        named[name if totals[name] == 1 else f"{name}_{seen[name]}"] = item
    return named


def _defaults(word: str) -> dict[str, Any]:
    """None are known of a plug-in, whose code only `fit` runs."""
    fields = structs.fields(STAGES[word]) if word in STAGES else ()
    return {
        field.encode_name: None if field.default is NODEFAULT else field.default
        for field in fields
        if field.encode_name != STAGES[word].rest
    }
