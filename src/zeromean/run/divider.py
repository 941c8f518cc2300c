"""What decides a row's split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeromean.core.batch import ROW_KEY, Array, concatenate
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.hashing import mixed, text_keys
from zeromean.core.schema import id_in
from zeromean.core.stage import GridStage, ImageStage
from zeromean.plan.planner import Plan
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.split import Split
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.keys import texts_of


@dataclass(frozen=True)
class Divider:
    split: Split
    place: str
    #: The column that names a row, or that of its group. With none, all cells do.
    key: str | None
    pattern: str | None
    classes: str | None
    #: Whether several rows may share a key and must then stay together.
    grouped: bool
    columns: tuple[str, ...]

    @classmethod
    def of(cls, pipeline: Pipeline, plan: Plan) -> "Divider | None":
        if (split := pipeline.find(Split)) is None:
            return None
        place, schema = next(str(entry) for entry in pipeline.entries if entry.stage is split), plan.loaded
        # A stage that sees the pixels may make several pictures of one without saying so.
        early = (step.stage for step in plan.early)
        tiled = any(isinstance(stage, ImageStage) or (isinstance(stage, GridStage) and stage.tiles) for stage in early)
        scalars = [name for name, column in schema.items() if not column.shape]
        key, pattern, classes = id_in(schema), None, None
        if split.group in scalars:
            key = split.group
        elif (pattern := split.group) is not None:
            if key is None:
                raise ZeromeanError(
                    f"{place}: `group` is no column. {suggestion(pattern, scalars)} A pattern needs `id` in load."
                )
            try:
                re.compile(pattern)
            except re.error as error:
                raise ZeromeanError(
                    f"{place}: `group` is neither a column nor a regular expression ({error})."
                ) from None
        if split.stratify:
            targets = [name for name in scalars if schema[name].role == "target"]
            classes = split.stratify if isinstance(split.stratify, str) else next(iter(targets), None)
            if classes not in scalars:
                hint = suggestion(classes, scalars) if classes else "Name a column, or set `target` in load."
                raise ZeromeanError(f"{place}: `stratify` has no classes to go by. {hint}")
        return cls(split, place, key, pattern, classes, tiled or split.group is not None, tuple(scalars))

    def check_names(self, loaded: Sequence[str]) -> None:
        if taken := [name for name in loaded if name != "train" and name in self.names]:
            raise ZeromeanError(f"{self.place}: load already gives {listed(taken)}. Share out only the other splits.")
        if "train" not in loaded:
            raise ZeromeanError(f"{self.place}: divides train, but load gives only {listed(loaded)}. Name one train.")

    @property
    def names(self) -> list[str]:
        """In an order of their own, so that the order in the YAML moves no row."""
        return sorted(filter(self.split.shares.get, self.split.shares), key=lambda name: (name != "train", name))

    @property
    def shares(self) -> Array:
        shares = np.array([self.split.shares[name] for name in self.names])
        return shares / shares.sum()  # type: ignore[no-any-return]

    def read(self, rows: Rows) -> tuple[Array, list[Any]]:
        """Each row's random but fixed number, and its class."""
        names = [self.key or ROW_KEY, *filter(None, [self.classes])]
        batch = concatenate(list(chunks.read([rows], names)))
        if self.key is None:
            keys = batch.columns[ROW_KEY]
        else:
            texts = texts_of(batch.columns[self.key])
            if None in texts:
                raise ZeromeanError(
                    f"{self.place}: some rows have no {self.key!r} to be split by. Fill it in, or use another column."
                )
            keys = text_keys(map(self._group, texts) if self.pattern else texts)
        seed = mixed(np.array([(self.split.seed + 1) % 2**64], np.uint64))
        return mixed(keys ^ seed), texts_of(batch.columns[self.classes]) if self.classes else []

    def _group(self, name: str) -> str:
        if not (match := re.search(self.pattern or "", name)):
            hint = suggestion(self.pattern or "", self.columns)
            raise ZeromeanError(
                f"{self.place}: `group` is no column, and as a pattern does not match the id {name!r}. {hint}"
            )
        return "\0".join(filter(None, match.groups())) or match[0]
