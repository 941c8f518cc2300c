"""The JSON Schema of pipeline.yaml, which gives editors completion."""

from typing import Any

import msgspec

from zeromean.core.stage import Stage
from zeromean.inspect.reference import purpose
from zeromean.pipeline.names import STAGES
from zeromean.pipeline.reader import TOP_LEVEL

_PLUGIN = r"\.py$"


def json_schema() -> dict[str, Any]:
    stages = {word: _options(stage) for word, stage in STAGES.items()}
    bare = [word for word, options in stages.items() if "null" in options["type"]]
    with_options = {
        "type": "object",
        "minProperties": 1,
        "maxProperties": 1,
        "properties": stages,
        "patternProperties": {_PLUGIN: {"description": "A project's own stage.", "type": ["object", "null"]}},
        "additionalProperties": False,
    }
    top = {key: msgspec.json.schema(kind) for key, kind in TOP_LEVEL.items()}
    top["stages"] = {
        "description": "From load to write, in the order in which they run.",
        "type": "array",
        "items": {"anyOf": [{"enum": bare}, {"type": "string", "pattern": _PLUGIN}, with_options]},
        "allOf": [{"contains": {"type": "object", "required": [word]}} for word in ("load", "write")],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A zeromean pipeline",
        "type": "object",
        "properties": top,
        "required": ["stages"],
        "additionalProperties": False,
    }


def _options(stage: type[Stage]) -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([stage])
    options: dict[str, Any] = definitions[stage.__name__] | {"title": stage.word(), "description": purpose(stage)}
    options["type"] = ["object"] if options.get("required") else ["object", "null"]
    if stage.rest:  # its entries may stand among the options, as split's shares do
        options["additionalProperties"] = options["properties"][stage.rest]["additionalProperties"]
        options["required"] = [name for name in options["required"] if name != stage.rest]
    if "missing" in options["properties"]:  # a marker such as -999 is text here, but a number to an editor
        _allow_numbers(options["properties"]["missing"])
    return options


def _allow_numbers(schema: Any) -> None:
    """Wherever the schema takes a string, at any depth, lets it take a number too."""
    if isinstance(schema, dict):
        if schema.get("type") == "string":
            schema["type"] = ["string", "number"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            _allow_numbers(part)
