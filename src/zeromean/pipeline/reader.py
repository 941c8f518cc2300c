"""Reads a pipeline from a YAML file or from Python data, and reports all of its mistakes at once."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from zeromean.core.errors import Mistakes, ZeromeanError, suggestion
from zeromean.core.stage import ColumnStage, Stage
from zeromean.pipeline.frames import frames_in, without_frames
from zeromean.pipeline.names import STAGES
from zeromean.pipeline.nodes import Mistake, Node, Place, parse, stage_items
from zeromean.pipeline.options import configured, converted, described
from zeromean.pipeline.settings import override
from zeromean.routing.pipeline import Entry, Pipeline

PipelineLike = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]
TOP_LEVEL: dict[str, Any] = {"stages": list[Any], "params": str | None, "cache": bool | str}
_MAX_BYTES = 16 << 20
#: Names from other libraries, in lower case with no - or _, and the stage to suggest.
_KNOWN_AS = {"totensor": "to-unit-range", "standardize": "normalize", "onehot": "encode", "crop": "center-crop"}


class _Item(NamedTuple):
    """An entry of `stages`, as far as it could be read."""

    word: str | None
    stage: Stage | None
    place: Place


def read_pipeline(pipeline: PipelineLike, settings: Sequence[str] = ()) -> Pipeline:
    """Each of `settings` is KEY=VALUE, as for `--set`. Raises one error that lists every mistake."""
    mistakes, plugins = list[Mistake](), dict[str, str]()
    pipeline, frames = without_frames(pipeline)
    file = os.path.abspath(pipeline) if isinstance(pipeline, str | os.PathLike) else None
    base = os.path.dirname(file) if file else os.getcwd()
    root = _root(pipeline, mistakes)
    for setting in settings:
        override(root, setting, mistakes)
    top = _top_level(root, mistakes)
    items = [_item(node, base, plugins, mistakes) for node in stage_items(root)]
    if items:
        mistakes += _out_of_order(items)
    elif "stages" in root.entries or not mistakes:
        place = root.entries.get("stages", root).place
        mistakes.append(Mistake(place, "`stages` must be a list, with a dash before each stage."))
    if mistakes:
        raise Mistakes(sorted(mistakes, key=lambda mistake: mistake.line))
    entries = tuple(Entry(word, stage, str(place)) for word, stage, place in items if word and stage is not None)
    return Pipeline(entries, base, file, plugins=plugins, frames=frames_in(entries[0], frames), **top)


def _root(pipeline: PipelineLike, mistakes: list[Mistake]) -> Node:
    if isinstance(pipeline, str | os.PathLike):
        name = os.fspath(pipeline)
        if not os.path.isfile(name):
            remedy = "Name a pipeline, or write one with `zeromean init DATA`."
            raise Mistake(Place(name), "there is no such file.", remedy)
        if os.path.getsize(name) > _MAX_BYTES:
            raise Mistake(Place(name), f"is larger than {_MAX_BYTES >> 20} MB.", "Name the pipeline, not the data.")
        root = parse(Path(name).read_bytes(), name, mistakes)
    else:
        data = dict(pipeline) if isinstance(pipeline, Mapping) else {"stages": pipeline}
        root = Node.of(msgspec.to_builtins(data, enc_hook=_plain), Place("pipeline"))
    if not isinstance(root.value, dict):
        raise Mistake(root.place, "a pipeline starts with `stages:`, and then lists them, each after a dash.")
    return root


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _top_level(root: Node, mistakes: list[Mistake]) -> dict[str, Any]:
    """The keys other than `stages`."""
    top = {}
    for key, node in root.entries.items():
        if key not in TOP_LEVEL:
            hint = "List it under `stages:`, after a dash." if key in STAGES else suggestion(key, TOP_LEVEL)
            mistakes.append(Mistake(node.place, f"unknown key {key!r}.", hint))
        elif key != "stages" and not node.is_null:
            try:
                top[key] = converted(node, TOP_LEVEL[key])
            except msgspec.ValidationError:
                mistakes.append(Mistake(node.place, f"`{key}` takes {described(TOP_LEVEL[key])}."))
    return top


def _item(item: Node, base: str, plugins: dict[str, str], mistakes: list[Mistake]) -> _Item:
    if not item.entries:
        mistakes.append(Mistake(item.place, "a stage is a name, or `name: {options}`."))
        return _Item(None, None, item.place)
    (word, options), *strays = item.entries.items()
    for key, stray in strays:
        remedy = "Put a dash before it." if key in STAGES else f"If it is an option of {word}, indent it further."
        mistakes.append(Mistake(stray.place, f"{key!r} stands level with {word!r}.", remedy))
    try:
        word, kind = _kind(word, base, plugins)
    except ZeromeanError as error:
        mistakes.append(Mistake(item.place, error.fact, error.remedy, error.place))
        return _Item(word if word.endswith(".py") else None, None, item.place)
    # A stray key is likely one of its options. Checking them would only add that this option is missing.
    return _Item(word, None if strays else configured(kind, word, options, mistakes), item.place)


def _out_of_order(items: list[_Item]) -> Iterator[Mistake]:
    """An unknown stage or a plug-in counts as a fit-stats, since it may be one."""
    seen, measured = set[str | None](), False
    for word, stage, place in items:
        if isinstance(stage, ColumnStage) and stage.needs_stats() and not measured:
            yield Mistake(place, "needs the data's statistics.", "Put `- fit-stats` before it.", word or "")
        if word in ("load", "split", "shuffle", "write") and word in seen:
            yield Mistake(place, f"{word} is given twice.", "Keep one.")
        seen.add(word)
        measured |= word not in STAGES or bool(getattr(STAGES[str(word)], "measures", False))
    if items[0].word not in ("load", None):
        yield Mistake(items[0].place, "the first stage must be load, as in `- load: {path: data}`.")
    if items[-1].word not in ("write", None):
        yield Mistake(items[-1].place, "the last stage must be write, as in `- write: {path: build}`.")


def _kind(word: str, base: str, plugins: dict[str, str]) -> tuple[str, type[Stage]]:
    """The name to record for a stage, and its class. A plug-in's hash and dependencies are added to `plugins`."""
    if word in STAGES:
        return word, STAGES[word]
    if not word.endswith(".py"):
        known_as = _KNOWN_AS.get(word.casefold().replace("_", "").replace("-", ""))
        hint = "Put a space after the colon." if ":" in word else suggestion(known_as or word, STAGES)
        raise ZeromeanError(f"unknown stage {word!r}.", hint)
    from zeromean.pipeline.plugins import Plugin

    path = Path(base, word)
    if not path.is_file():
        raise ZeromeanError(f"there is no file {word}.", "A stage's path is relative to the pipeline.")
    plugin = Plugin.read(path)
    kind = plugin.stage()
    if os.path.isabs(word):  # a build must not record where the project lies
        word = path.name
    plugins[word] = plugin.digest
    plugins.update(plugin.dependencies())
    return word, kind
