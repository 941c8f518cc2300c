"""Reads a pipeline from a YAML file or from Python data, and reports all of its mistakes at once."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import yaml

from zeromean.config.names import STAGES
from zeromean.config.nodes import Node, parse
from zeromean.config.options import configured, converted, described
from zeromean.core.errors import ZeromeanError, suggestion
from zeromean.core.stage import ColumnStage, Stage
from zeromean.routing.pipeline import Entry, Pipeline

PipelineLike = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]
TOP_LEVEL: dict[str, Any] = {"stages": list[Any], "params": str | None, "cache": bool | str}
_MOST_BYTES = 16 << 20
_KNOWN_AS = {"to-tensor": "to-unit-range", "standardize": "normalize", "one-hot": "encode", "crop": "center-crop"}


def read_pipeline(pipeline: PipelineLike, settings: Sequence[str] = ()) -> Pipeline:
    """Each of `settings` is `KEY=VALUE`, where a key is top-level or `STAGE.OPTION`."""
    mistakes: list[str] = []
    file = None
    if isinstance(pipeline, str | os.PathLike):
        name, file = os.fspath(pipeline), os.path.abspath(pipeline)
        if not os.path.isfile(file):
            raise ZeromeanError(
                f"{name}: there is no such file. Name a pipeline, or write one with `zeromean init DATA`."
            )
        if os.path.getsize(file) > _MOST_BYTES:
            raise ZeromeanError(f"{name}: is larger than {_MOST_BYTES >> 20} MB. Name the pipeline, not the data.")
        root = parse(Path(file).read_bytes(), name, mistakes)
    else:
        data = msgspec.to_builtins(pipeline if isinstance(pipeline, Mapping) else {"stages": pipeline}, enc_hook=_plain)
        root = parse(yaml.safe_dump(data, sort_keys=False), "pipeline", mistakes, numbered=False)
    if not isinstance(root.value, dict):
        raise ZeromeanError(f"{root.place}: a pipeline starts with `stages:`, and then lists them, each after a dash.")
    for setting in settings:
        _set(root.value, setting, mistakes)
    top = {}
    for key, node in root.value.items():
        if key not in TOP_LEVEL:
            hint = "List it under `stages:`, after a dash." if key in STAGES else suggestion(key, TOP_LEVEL)
            mistakes.append(f"{node.place}: unknown key {key!r}. {hint}")
        elif key != "stages":
            try:
                top[key] = converted(node, TOP_LEVEL[key])
            except msgspec.ValidationError:
                mistakes.append(f"{node.place}: `{key}` takes {described(TOP_LEVEL[key])}.")
    base, plugins = os.path.dirname(file) if file else os.getcwd(), dict[str, str]()
    stages = root.value.get("stages")
    entries = []
    if stages and isinstance(stages.value, list) and stages.value:
        entries = _entries(stages.value, base, plugins, mistakes)
    elif stages or not mistakes:
        mistakes.append(f"{(stages or root).place}: `stages` must be a list, with a dash before each stage.")
    if mistakes:
        raise ZeromeanError("\n".join(sorted(mistakes, key=_line)))
    return Pipeline(tuple(entries), base, file, plugins=plugins, **top)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _line(mistake: str) -> int:
    digits = mistake.partition(": ")[0].rpartition(":")[2]
    return int(digits) if digits.isdigit() else 0


def _set(top: dict[str, Node], setting: str, mistakes: list[str]) -> None:
    key, _, text = setting.partition("=")
    place = f"--set {key}"
    value, (word, dot, option) = parse(text, place, mistakes, numbered=False), key.partition(".")
    if not dot:
        top[key] = value
        return
    items = top["stages"].value if "stages" in top and isinstance(top["stages"].value, list) else []
    for item in items:
        item.value = {item.value: Node("", item.place)} if isinstance(item.value, str) else item.value
    stages = [
        (Path(name).stem, node) for item in items if isinstance(item.value, dict) for name, node in item.value.items()
    ]
    word, _, number = word.removesuffix("]").partition("[")
    found = [node for name, node in stages if name == word]
    found = found[int(number) - 1 : int(number)] if number.isdigit() else found
    if len(found) != 1:
        hint = f"Say which, as in {word}[1].{option}." if found else suggestion(word, [name for name, _ in stages])
        mistakes.append(f"{place}: the pipeline has {len(found) or 'no'} such stages. {hint}")
        return
    node = found[0]
    for part in option.split(".", 1):
        node.value = node.value if isinstance(node.value, dict) else {}
        node = node.value.setdefault(part, Node("", place))
    node.value, node.place, node.quoted = value.value, place, value.quoted


def _entries(items: list[Node], base: str, plugins: dict[str, str], mistakes: list[str]) -> list[Entry]:
    entries, words = [], list[str]()
    for item in items:
        if isinstance(item.value, list) or not item.value:
            mistakes.append(f"{item.place}: a stage is a name, or `name: {{options}}`.")
            continue
        (word, node), *strays = (
            item.value.items() if isinstance(item.value, dict) else [(item.value, Node("", item.place))]
        )
        for key, stray in strays:
            remedy = "Put a dash before it." if key in STAGES else f"If it is an option of {word}, indent it further."
            mistakes.append(f"{stray.place}: {key!r} stands level with {word!r}. {remedy}")
        try:
            word, kind = _kind(word, base, plugins)
        except ZeromeanError as error:
            mistakes.append(f"{item.place}: {error}")
            words.append(word if word.endswith(".py") else "?")
            continue
        # A stray line is likely an option that this stage would be said to lack.
        if not strays and (stage := configured(kind, word, node, mistakes)) is not None:
            entries.append(Entry(word, stage, item.place))
            if (
                isinstance(stage, ColumnStage)
                and stage.needs_stats()
                and not any(w in ("fit-stats", "?") or w.endswith(".py") for w in words)
            ):
                mistakes.append(f"{item.place}: {word}: needs the data's statistics. Put `- fit-stats` before it.")
        if word in ("load", "split", "shuffle", "write") and word in words:
            mistakes.append(f"{item.place}: {word} is given twice. Keep one.")
        words.append(word)
    if words and words[0] not in ("load", "?"):
        mistakes.append(f"{items[0].place}: the first stage must be load, as in `- load: {{path: data}}`.")
    if words and words[-1] not in ("write", "?"):
        mistakes.append(f"{items[-1].place}: the last stage must be write, as in `- write: {{path: build}}`.")
    return entries


def _kind(word: str, base: str, plugins: dict[str, str]) -> tuple[str, type[Stage]]:
    if word in STAGES:
        return word, STAGES[word]
    if not word.endswith(".py"):
        known_as = _KNOWN_AS.get(word.casefold().replace("_", "-").replace("totensor", "to-tensor"))
        hint = "Put a space after the colon." if ":" in word else suggestion(known_as or word, STAGES)
        raise ZeromeanError(f"unknown stage {word!r}. {hint}")
    from zeromean.config.plugins import Plugin

    if not (path := Path(base, word)).is_file():
        raise ZeromeanError(f"there is no file {word}. A stage's path is relative to the pipeline.")
    plugin = Plugin.read(path)
    word, kind = path.name if os.path.isabs(word) else word, plugin.stage()
    plugins[word] = plugin.digest
    plugins.update(plugin.outside())
    return word, kind


def with_settings(pipeline: Pipeline, settings: Sequence[str]) -> Pipeline:
    """A saved pipeline with other options for load or write. What was fitted cannot change."""
    entries, mistakes = list(pipeline.entries), list[str]()
    for setting in settings:
        key, _, text = setting.partition("=")
        (word, _, option), place = key.partition("."), f"--set {key}"
        if word not in ("load", "write"):
            raise ZeromeanError(f"{place}: only load and write can be changed. The other stages are fitted.")
        at = 0 if word == "load" else -1
        current = parse(yaml.safe_dump(msgspec.to_builtins(entries[at].stage)), place, mistakes, numbered=False)
        assert isinstance(current.value, dict)
        current.value[option] = parse(text, place, mistakes, numbered=False)
        if (stage := configured(STAGES[word], word, current, mistakes)) is None:
            raise ZeromeanError("\n".join(mistakes))
        entries[at] = entries[at]._replace(stage=stage)
    return replace(pipeline, entries=tuple(entries))
