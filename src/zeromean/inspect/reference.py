"""The stages and their options in words, for `zeromean stages` and docs/stages.md."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from inspect import cleandoc
from typing import NamedTuple, get_args

import msgspec
from msgspec import Meta, structs

from zeromean.core.stage import Stage
from zeromean.pipeline.names import STAGES
from zeromean.pipeline.options import described


class Option(NamedTuple):
    name: str
    takes: str
    #: As it would be typed. Empty where leaving the option out means nothing in particular.
    default: str
    meaning: str


def purpose(stage: type[Stage]) -> str:
    return " ".join(cleandoc(stage.__doc__ or "").split())


def options(stage: type[Stage]) -> Iterator[Option]:
    for field in structs.fields(stage):
        notes = (meta.description for meta in get_args(field.type) if isinstance(meta, Meta) and meta.description)
        default = "required" if field.required else _as_yaml(field.default)
        yield Option(field.encode_name, described(field.type), default, " ".join(notes))


def _as_yaml(value: object) -> str:
    return "" if value in (None, (), msgspec.NODEFAULT) else json.dumps(value).replace('"', "")


def as_text(words: Sequence[str] = ()) -> str:
    """The text of `zeromean stages`, for the named stages or else all."""
    lines = []
    for word in words or STAGES:
        lines.append(f"{word}: {purpose(STAGES[word])}")
        for name, takes, default, meaning in options(STAGES[word]):
            usual = {"": "", "required": " (required)"}.get(default, f" (default: {default})")
            text = f"{name:15} {meaning} Takes {takes}{usual}.".replace("`", "")
            lines += textwrap.wrap(text, 110, initial_indent="  ", subsequent_indent=" " * 18, break_on_hyphens=False)
            lines += [f"{'':20}{method:12} {rule}" for method, rule in STAGES[word].choices.get(name, {}).items()]
        lines.append("")
    return "\n".join(lines).rstrip()


def as_markdown() -> str:
    def row(*cells: str) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    lines = [
        "# Stages",
        "",
        "Every built-in stage with its options. `zeromean stages --markdown` writes this page from the stage",
        "definitions, so change those and not the page.",
    ]
    for word, stage in STAGES.items():
        lines += ["", f"## {word}", "", purpose(stage), ""]
        lines += [row("Option", "Takes", "Default", "Meaning"), "|---|---|---|---|"]
        for name, takes, default, meaning in options(stage):
            usual = default if default in ("", "required") else f"`{default}`"
            lines.append(row(f"`{name}`", takes, usual, meaning))
        for name, formulas in stage.choices.items():
            lines += ["", row(name.capitalize(), "Formula"), "|---|---|"]
            lines += [row(f"`{method}`", rule) for method, rule in formulas.items()]
    return "\n".join(lines)
