"""A whole pipeline, checked and typed."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from zeromean.core.stage import ColumnStage, DerivingStage, Geometry, Stage
from zeromean.routing.load import Load
from zeromean.routing.write import Write

Kind = TypeVar("Kind", bound=Stage)


class Entry(NamedTuple):
    #: A built-in stage's name, or a plug-in's path.
    word: str
    stage: Stage
    #: For messages, as in `pipeline.yaml:7`.
    place: str

    def __str__(self) -> str:
        return f"{self.place}: {self.word}"


@dataclass(frozen=True)
class Pipeline:
    #: `load` is first and `write` is last.
    entries: tuple[Entry, ...]
    #: Paths are relative to this folder.
    base: str = "."
    #: The YAML file, if there is one.
    file: str | None = None
    params: str | None = None
    cache: bool | str = True
    #: The hash of each plug-in's code, by its word, and the version of each package that one imports.
    plugins: dict[str, str] = field(default_factory=dict)
    #: By split, the tables in memory that were given as `load.path`.
    frames: dict[str, Any] = field(default_factory=dict)

    @property
    def load(self) -> Load:
        return cast(Load, self.entries[0].stage)

    @property
    def write(self) -> Write:
        return cast(Write, self.entries[-1].stage)

    def find(self, kind: type[Kind]) -> Kind | None:
        return next((entry.stage for entry in self.entries if isinstance(entry.stage, kind)), None)

    @property
    def computing(self) -> list[tuple[int, Entry]]:
        """The stages that change or measure values, each with its index. A saved transform is made of these."""
        kinds = ColumnStage, DerivingStage, Geometry
        return [(index, entry) for index, entry in enumerate(self.entries) if isinstance(entry.stage, kinds)]
