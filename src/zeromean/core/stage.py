"""The stage contracts. A stage is a frozen set of options with a pure `apply`."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from zeromean.core.batch import Batch, Cells, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.core.picture import Picture
from zeromean.core.schema import Column, Range, Schema
from zeromean.core.summary import Summary

#: Parameters by name. Those of a value stage are arrays that broadcast against its values.
Params: TypeAlias = Mapping[str, Any]
Length: TypeAlias = Annotated[int, Meta(ge=1, le=65536)]
# Not tuple[Length, Length]: msgspec 0.23 crashes on a union of a bounded number and a tuple of fixed length.
Pair: TypeAlias = Annotated[tuple[Length, ...], Meta(min_length=2, max_length=2)]
Size: TypeAlias = Annotated[Length | Pair, Meta(description="One side, or [height, width].")]


def about(text: str) -> Meta:
    """An option's description, for `zeromean stages`, the JSON Schema and the docs."""
    return Meta(description=text)


def sides(size: int | tuple[int, ...]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


class Stage(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """Options are annotated fields. Raise ValueError in `__post_init__` for options that do not go together."""

    #: Other words that people use for an option's value, each with the reply that it gets.
    confusions: ClassVar[Mapping[str, str]] = {}
    #: A mapping option that collects the keys which are not options themselves.
    rest: ClassVar[str | None] = None

    @classmethod
    def word(cls) -> str:
        """The name in pipeline.yaml: CenterCrop is center-crop."""
        return re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()

    def formula(self) -> str:
        """What the stage does, in a line for `zeromean check`."""
        return (type(self).__doc__ or "").strip().partition("\n")[0]


class ImageStage(Stage, frozen=True):
    """Changes an image's geometry. Before any value stage, it sees each picture as decoded, grey or colour."""

    #: Whether every pixel that remains has the value that it had.
    keeps_values: ClassVar[bool] = False
    #: Whether it cuts a picture into several.
    tiles: ClassVar[bool] = False

    def apply(self, picture: Picture) -> Iterable[Picture]:
        raise NotImplementedError

    def size_after(self, height: int | None, width: int | None) -> tuple[int | None, int | None]:
        return None, None

    def pads(self) -> bool:
        """Whether it may add padding."""
        return False

    def least_size(self, height: int, width: int) -> tuple[int, int]:
        """How small an image of this size may be decoded."""
        return height, width

    def joined(self, following: "ImageStage") -> "ImageStage | None":
        """One stage that does the work of both for less, if there is one."""
        return None

    def facts(self) -> dict[str, str]:
        """What the result depends on besides the options. It is recorded, and serving compares it."""
        return {}


class ColumnStage(Stage, frozen=True, kw_only=True):
    """Works on some columns, and may learn from them. `apply` takes what was learned as keyword arguments."""

    columns: Annotated[
        str | tuple[str, ...] | None, about("Names or globs. By default the image, or every numeric feature.")
    ] = None

    #: What to do if a column of text is named and not accepted.
    for_text: ClassVar[str] = ""

    def parts(self) -> tuple["ColumnStage", ...]:
        """The stages that together do this one's work, each on the columns that it accepts."""
        return (self,)

    def accepts(self, column: Column) -> bool:
        return column.kind == "number"

    def by_default(self, column: Column) -> bool:
        return column.role == "feature" and column.kind == "number"

    def leaves(self, column: Column) -> bool:
        """Whether a column that was chosen needs no work."""
        return False

    def needs(self, column: Column) -> type[Summary] | None:
        """The summary of the train split that `fit` takes. With None, `given` supplies the parameters."""
        return None

    def pooling(self) -> Literal["channel", "pixel", "all"]:
        """What one entry of the summary covers in an image."""
        return "channel"

    def fit(self, summary: Any) -> Params:
        raise NotImplementedError

    def needs_stats(self) -> bool:
        """Whether `given` takes what the `fit-stats` before this stage found."""
        return False

    def given(self, column: Column, stats: Params) -> Params:
        """Parameters that need no look at the data. Scalar columns come as one vector column."""
        return {}

    def invertible(self) -> bool:
        return False

    def parameters(self) -> tuple[str, ...]:
        """The names that `apply` takes."""
        return _keywords(type(self).apply)

    def apply(self, data: Any, /, *args: Any, **fitted: Any) -> Any:
        raise NotImplementedError


class ValueStage(ColumnStage, frozen=True):
    """Maps float64 values to new ones. The last axis runs over channels or columns, and NaN is missing."""

    #: Whether the result is in new units, and so is written as `write.dtype`.
    scales: ClassVar[bool] = True
    #: Whether a larger value never gives a smaller result, so that quantiles can be passed through it.
    keeps_order: ClassVar[bool] = False
    #: Whether it gives missing values a value.
    fills: ClassVar[bool] = False
    #: Only measures the values, for the stages after it. `apply` is never called.
    measures: ClassVar[bool] = False

    def elementwise(self) -> bool:
        """Whether each result depends on its own value alone. If so, 8- and 16-bit data get a lookup table."""
        return True

    def range_after(self, before: Range | None) -> Range | None:
        """The bounds of the result, where they are known before fitting."""
        return None

    def apply(self, values: Floats, /, *args: Any, **fitted: Any) -> Floats:
        raise NotImplementedError

    def invert(self, values: Floats, /, *args: Any, **fitted: Any) -> Floats:
        raise NotImplementedError

    def invertible(self) -> bool:
        return type(self).invert is not ValueStage.invert


class TableStage(ColumnStage, frozen=True):
    """Replaces columns with other columns."""

    #: Takes all of its columns in one call. Otherwise it is fitted and called for each alone.
    together: ClassVar[bool] = False

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        """The columns that take the place of `columns`. Before fitting, those that are certain."""
        raise NotImplementedError

    def apply(self, batch: Batch, /, *args: Any, **fitted: Any) -> Batch:
        raise NotImplementedError

    def invert(self, batch: Batch, columns: Schema, /, *args: Any, **fitted: Any) -> dict[str, Cells]:
        """`columns` again, from those outputs that `batch` has."""
        raise NotImplementedError

    def invertible(self) -> bool:
        return type(self).invert is not TableStage.invert


@cache
def _keywords(method: Any) -> tuple[str, ...]:
    declared = list(inspect.signature(method).parameters.values())[2:]
    return tuple(each.name for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))


def divisor(spread: Floats) -> Floats:
    """Zero becomes 1, as in scikit-learn. There is no epsilon: 1e-20 is a spread like any other."""
    return np.where(spread == 0, 1.0, spread)


def through(stages: Iterable[ImageStage], pictures: Iterable[Picture]) -> Iterable[Picture]:
    """The pictures that come out of the stages, made one at a time."""
    for stage in stages:
        pictures = chain.from_iterable(map(partial(_checked, stage), pictures))
    return pictures


def _checked(stage: ImageStage, picture: Picture) -> Iterator[Picture]:
    """As a generator, it also keeps a StopIteration in a plug-in from ending the pictures in silence."""
    made = stage.apply(picture)
    del picture
    for each in made if isinstance(made, Iterable) else [made]:
        if not (isinstance(each, Picture) and np.ndim(each.image) == 3):
            fact = "its `apply` must yield each Picture, with an image of (height, width, channels)."
            raise ZeromeanError(f"{stage.word()}: {fact}")
        yield each
        del each
