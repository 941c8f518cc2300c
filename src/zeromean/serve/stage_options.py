"""Gets and sets the options in a list of stages by scikit-learn's parameter names, such as `fit_stats__ddof`."""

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
    """Every stage's options, with their defaults. A malformed stage is skipped, since `fit` will report it."""
    found: dict[str, Any] = {}
    for name, item in _items(stages).items():
        options = _defaults(item.word) | dict(item.options)
        found |= {f"{name}__{str(key).replace('-', '_')}": value for key, value in options.items()}
    return found


def with_option(stages: Sequence[Any], key: str, value: Any) -> list[Any]:
    """A copy of the list with one option set. The caller's list may be shared by many estimators."""
    name, _, option = key.partition("__")
    items = _items(stages)
    item = items.get(name.replace("-", "_"))
    if item is None:
        raise ValueError(f"Invalid parameter {key!r}: there is no stage {name!r}. {suggestion(name, items)}")
    defaults = _defaults(item.word)
    known = {str(known).replace("-", "_"): known for known in (*defaults, *item.options)}
    takes_any = item.word not in STAGES or STAGES[item.word].rest is not None
    if option.replace("-", "_") not in known and not takes_any:
        raise ValueError(f"Invalid parameter {key!r}: {item.word} has no such option. {suggestion(option, known)}")
    option = known.get(option.replace("-", "_"), option if item.word in STAGES else option.replace("_", "-"))
    if option not in item.options and option in defaults and value is defaults[option]:
        # `set_params(**get_params())` must change nothing.
        return stages  # type: ignore[return-value]
    changed = list(stages)
    changed[item.position] = {item.word: {**item.options, option: value}}
    return changed


def _items(stages: Any) -> dict[str, _Item]:
    """The stages by their name in parameters. Those that occur twice are numbered."""
    items = []
    for position, stage in enumerate(stages if isinstance(stages, list | tuple) else ()):
        has_options = isinstance(stage, Mapping) and len(stage) == 1
        word, options = next(iter(stage.items())) if has_options else (stage, None)
        if isinstance(word, str) and isinstance(options, Mapping | None):
            items.append(_Item(position, word, options or {}))
    names = [PurePath(item.word).stem.replace("-", "_") for item in items]
    totals, seen, named = Counter(names), Counter[str](), {}
    for name, item in zip(names, items, strict=True):
        seen[name] += 1
        named[name if totals[name] == 1 else f"{name}_{seen[name]}"] = item
    return named


def _defaults(word: str) -> dict[str, Any]:
    """Empty for a plug-in, since only `fit` runs its code."""
    fields = structs.fields(STAGES[word]) if word in STAGES else ()
    return {
        field.encode_name: None if field.default is NODEFAULT else field.default
        for field in fields
        if field.encode_name != STAGES[word].rest
    }
