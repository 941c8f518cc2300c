"""params.json: the whole fitted transform."""

import math
from typing import Any

import msgspec
from msgspec import Struct

from zeromean.core.hashing import digest
from zeromean.core.schema import Schema
from zeromean.plan.planner import Plan
from zeromean.plan.step import Fits, as_json, as_saved
from zeromean.record import files
from zeromean.routing.pipeline import Entry, Kind, Pipeline
from zeromean.system import storage


class StageRecord(Struct, omit_defaults=True):
    stage: str
    options: dict[str, Any]
    #: The learned parameters, by column. For `load`, statistics of the train split as it was loaded.
    fitted: dict[str, dict[str, Any]]
    #: What the run found: a table's dialect, the resizer that ran.
    found: dict[str, Any] = {}
    #: The hash of a plug-in's code.
    code: str = ""


class ParamsFile(Struct, rename="kebab"):
    format: int
    stages: list[StageRecord]
    #: The columns as loaded, and as written. Images have their channels last in both.
    loaded: Schema
    written: Schema
    #: The rows that it was fitted on.
    train_rows: int
    #: The hash of the rest, so that a changed digit or option shows.
    seal: str

    @classmethod
    def read(cls, location: str) -> "ParamsFile":
        """`location` is a build, or the file itself."""
        params = files.read(cls.location(location), cls)
        if params.format == 1:
            from zeromean.record.migrate import from_format_1

            return from_format_1(params)
        return params

    @staticmethod
    def location(build: str) -> str:
        is_file = build.endswith(".json") or storage.at(build).kind(build) == "file"
        return build if is_file else f"{build}/{files.PARAMS}"

    @classmethod
    def of(
        cls, pipeline: Pipeline, plan: Plan, written: Schema, found: dict[str, Any], train_rows: int
    ) -> "ParamsFile":
        stages = [
            StageRecord(
                entry.word,
                options_of(entry),
                as_saved(plan.fits.get(position, {})),
                entry.stage.facts() if position else found,
                pipeline.plugins[entry.word] if entry.word.endswith(".py") else "",
            )
            for position, entry in enumerate(pipeline.entries)
        ]
        params = cls(files.FORMAT, stages, _without_gaps(plan.loaded), _without_gaps(written), train_rows, "")
        return files.decoded(as_json(params), cls).sealed()  # as a reader will see it

    def sealed(self) -> "ParamsFile":
        content = msgspec.json.encode(msgspec.structs.replace(self, seal=""), order="sorted")
        return msgspec.structs.replace(self, seal=digest(content))

    @property
    def fits(self) -> Fits:
        return {position: stage.fitted for position, stage in enumerate(self.stages)}

    @property
    def fitted(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The parameters by stage name, column and name. Of a stage that occurs twice, those of the last."""
        return {stage.stage: stage.fitted for stage in self.stages if stage.fitted}

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names of the first target that has any."""
        targets = (column for column in self.written.values() if column.role == "target")
        return next((column.names for column in targets if column.names), ())

    def options(self, word: str) -> dict[str, Any]:
        return next(stage.options for stage in self.stages if stage.stage == word)


def _without_gaps(schema: Schema) -> Schema:
    """Clears `gaps`, since a missing value in a held-out row must not change params.json."""
    return {name: column if column.is_dense else column.but(gaps=False) for name, column in schema.items()}


def stage_of(record: StageRecord, kind: type[Kind]) -> Kind:
    """The stage with its saved options. No path is saved, so load and write get an empty one."""
    paths = {"path": ""} if "path" in kind.path_options else {}
    return msgspec.convert(record.options | paths, kind, strict=False)


def options_of(entry: Entry) -> dict[str, Any]:
    """A stage's options with their defaults, but no paths: a build's bytes must not depend on where files lie."""
    options: dict[str, Any] = _finite(msgspec.to_builtins(entry.stage))
    return {key: value for key, value in options.items() if key not in entry.stage.path_options}


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so an option that is one is written as text."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
