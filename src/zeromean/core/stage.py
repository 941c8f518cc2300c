"""The stage contracts. A stage is a frozen set of options with pure methods: it reads and writes no file.

| Kind | Does |
|---|---|
| `ValueStage` | Maps numbers to numbers. |
| `TableStage` | Replaces or adds columns. |
| `DerivingStage` | Makes columns of other columns, one after another. |
| `GridStage` | Says how to resize, crop or tile. |
| `ImageStage` | Makes pictures of a picture, pixel by pixel. |
| `RowStage` | Chooses rows. |
"""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec import Meta, Struct, field

from zeromean.core.batch import Array, Batch, Cells, Flags, Floats
from zeromean.core.graph import Graph, NoOperator
from zeromean.core.picture import Picture
from zeromean.core.schema import Column, Range, Schema
from zeromean.core.summary import Collector, Summary
from zeromean.core.warp import Warp

#: Parameters by name. Those of a value stage are arrays that broadcast against its values.
Params: TypeAlias = Mapping[str, Any]
Names: TypeAlias = str | tuple[str, ...] | None
Length: TypeAlias = Annotated[int, Meta(ge=1, le=65536)]
# Not tuple[Length, Length]: msgspec 0.23 crashes on a union of a bounded number and a tuple of fixed length.
Pair: TypeAlias = Annotated[tuple[Length, ...], Meta(min_length=2, max_length=2)]
Size: TypeAlias = Annotated[Length | Pair, Meta(description="One side, or [height, width].")]


def about(text: str) -> Meta:
    """An option's description, for `zeromean stages`, the JSON Schema and the docs."""
    return Meta(description=text)


def sides(size: int | tuple[int, ...]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def several(names: Names) -> tuple[str, ...]:
    """An option that takes one name or a list, as a tuple."""
    return (names,) if isinstance(names, str) else names or ()


def divisor(spread: Floats) -> Floats:
    """Zero becomes 1, as in scikit-learn. There is no epsilon: 1e-20 is a spread like any other."""
    return np.where(spread == 0, 1.0, spread)


class Stage(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """Options are annotated fields. Raise ValueError in `__post_init__` for options that do not go together."""

    #: Other words that people use for an option's value, each with the reply that it gets.
    confusions: ClassVar[Mapping[str, str]] = {}
    #: For an option that chooses among methods, the formula of each.
    choices: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    #: A mapping option that collects the keys which are not options themselves.
    rest: ClassVar[str | None] = None
    #: The options that are not recorded, since a build's bytes must not depend on where anything lies.
    path_options: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def word(cls) -> str:
        """The name in pipeline.yaml: CenterCrop is center-crop."""
        return re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()

    def formula(self) -> str:
        """What the stage does, in a line for `zeromean check`."""
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    def formula_for(self, column: Column) -> str:
        """The same with the constants that this column gets."""
        return self.formula()

    def bound(self, schema: Schema) -> Self:
        """A row stage or a derivation as it is to run on these columns. Raise ValueError for a mistake."""
        return self

    def key_columns(self) -> tuple[str, ...]:
        """The columns that it orders or groups rows by. No stage takes them by default."""
        return ()

    def facts(self) -> dict[str, str]:
        """What the result depends on besides the options. It is recorded, and serving compares it."""
        return {}


class Geometry(Stage, frozen=True):
    """What `GridStage` and `ImageStage` share. Before any value stage, they run on each picture as it is decoded."""

    #: Whether every pixel that remains has the value that it had.
    keeps_values: ClassVar[bool] = False
    #: Whether it cuts a picture into several.
    tiles: ClassVar[bool] = False

    def size_after(self, height: int | None, width: int | None) -> tuple[int | None, int | None]:
        """The size of the result, where it is known before any picture is."""
        return None, None

    def pads(self) -> bool:
        """Whether it may add padding."""
        return False


class Standard(NamedTuple):
    """A resize or a centre crop, in the terms that torchvision and Hugging Face share."""

    kind: Literal["resize", "crop"]
    #: Height and width, or else the length of the shorter side.
    size: tuple[int, int] | None
    shorter: int | None = None
    filter: str = "bilinear"
    exact: bool = False
    #: Whether a crop's offsets are rounded down, as by Hugging Face, and not to even, as by torchvision.
    rounds_down: bool = False


class GridStage(Geometry, frozen=True, kw_only=True):
    """Resizes, crops or tiles. It sees only a size, and its warps move the pixels, masks and boxes alike."""

    columns: Annotated[Names, about("The images, as names or globs. By default all. Masks and boxes follow.")] = None

    #: Whether it only resamples, and whether it only crops. Two such neighbours run as one warp.
    resamples: ClassVar[bool] = False
    crops: ClassVar[bool] = False

    def warps(self, height: int, width: int) -> Iterable[Warp]:
        """One warp for each picture that it makes of a picture of this size. Raise BadInput if there is none."""
        raise NotImplementedError

    def least_size(self, height: int, width: int) -> tuple[int, int]:
        """How small an image of this size may be decoded."""
        return height, width

    def standard(self) -> Standard | None:
        """The same for an export, if other libraries have it."""
        return None


class ImageStage(Geometry, frozen=True):
    """Works on the pixels of one `Picture` at a time, grey or colour as it was decoded."""

    def apply(self, picture: Picture) -> Iterable[Picture]:
        raise NotImplementedError


class RowStage(Stage, frozen=True):
    """Chooses the rows of a build. `apply` and `Transform` pass over it, since they never drop a row.

    A stage that judges each row by itself defines `keeps`. One that compares rows defines `describe`, which runs
    on the workers, and `choose`.
    """

    #: Whether it drops copies of other rows. A build then calls `originals` in place of `choose`, to report both rows.
    finds_copies: ClassVar[bool] = False

    def reads(self, schema: Schema) -> tuple[str, ...]:
        """The columns that it looks at, which may include ROW_KEY and CONTENT. Raise ValueError for a mistake."""
        raise NotImplementedError

    def acts_on(self) -> tuple[str, ...]:
        """The splits that it chooses in. With none, all."""
        return ()

    def measure(self, pixels: Array, valid: Flags | None) -> Array:
        """A short vector that stands in for one image or mask in the batches that the stage is given.

        It is taken while the picture is decoded, so a stage before `resize` needs no full-size copy.
        """
        raise NotImplementedError

    def keeps(self, batch: Batch) -> Flags:
        raise NotImplementedError

    def describe(self, batch: Batch) -> Array:
        """A few bytes for each row."""
        return self.keeps(batch)

    def choose(self, described: Iterator[tuple[str, Array]]) -> Iterator[Flags]:
        """The rows to keep of each run of rows, given its split and descriptions. The runs of train come last."""
        return (flags for _, flags in described)

    def originals(self, described: Iterator[tuple[str, Array]]) -> Iterator[Array]:
        """For each row of each run the row that it is a copy of, counted through all runs, or -1 to keep it."""
        raise NotImplementedError


class Coverage(NamedTuple):
    """The values of a column that a fit knows."""

    #: Every spelling, as text.
    known: list[str]
    #: How many cells of train had a value.
    filled: int
    #: Where the fit has them: how many cells of train had each category, and the category of each spelling.
    counts: tuple[int, ...] = ()
    codes: tuple[int, ...] = ()


class ColumnStage(Stage, frozen=True, kw_only=True):
    """Works on some columns, and may learn from them. `apply` takes what was learned as keyword arguments."""

    columns: Annotated[Names, about("Names or globs. By default every image, vector and numeric feature.")] = None
    except_: Annotated[Names, about("Names or globs of columns to leave out.")] = field(default=None, name="except")

    #: What to do if a column of text is named and not accepted.
    for_text: ClassVar[str] = ""
    #: Its parameters may be large, so it is given NumPy arrays and Arrow text in place of lists.
    keeps_arrays: ClassVar[bool] = False

    def parts(self, schema: Schema) -> tuple["ColumnStage", ...]:
        """The stages that together do this one's work, each on the columns that it accepts."""
        return (self,)

    def accepts(self, column: Column) -> bool:
        return column.kind == "number"

    def by_default(self, column: Column) -> bool:
        return column.role == "feature" and column.kind == "number"

    def prefers_images(self) -> bool:
        """Whether its options are meant for pixels, so that by default it leaves the columns beside an image."""
        return False

    def leaves(self, column: Column) -> bool:
        """Whether a column that was chosen needs no work."""
        return False

    def needs(self, column: Column) -> type[Summary] | Collector | None:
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

    def shows_fit(self) -> bool:
        """Whether a build's summary prints its parameters. They need not be if they repeat another stage's."""
        return True

    def coverage(self, fitted: Params) -> Coverage | None:
        """For a stage that tells values apart: those that it knows, against which new data is matched."""
        return None

    def invertible(self) -> bool:
        return False

    def parameters(self) -> tuple[str, ...]:
        """The names that `apply` takes. One that starts with an underscore serves only the build, and is not saved."""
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
        """True promises that each result depends on its own value alone. Pixels then go through a lookup table."""
        return self.measures

    def range_after(self, before: Range | None) -> Range | None:
        """The bounds of the result, where they are known before fitting."""
        return None

    def outcome(self) -> str:
        """What the values are like afterwards, for `zeromean check`, where bounds would not say it."""
        return ""

    def apply(self, values: Floats, /, *args: Any, **fitted: Any) -> Floats:
        raise NotImplementedError

    def invert(self, values: Floats, /, *args: Any, **fitted: Any) -> Floats:
        raise NotImplementedError

    def invertible(self) -> bool:
        return type(self).invert is not ValueStage.invert

    def affine(self, /, *args: Any, **fitted: Any) -> tuple[Floats, Floats] | None:
        """The centre and the scale, if `apply` is (x - center) / scale. Exports need them."""
        return None

    def onnx(self, graph: Graph, values: str, column: Column, /, *args: Any, **fitted: Any) -> str:
        """`apply` as operators."""
        raise NoOperator("it has no ONNX operators")


class TableStage(ColumnStage, frozen=True):
    """Replaces columns with other columns, and may read some that it leaves as they are."""

    #: Takes all of its columns in one call. Otherwise it is fitted and called for each alone.
    together: ClassVar[bool] = False
    #: Only leaves its columns out, so new rows need not have them. `apply` is never called.
    drops: ClassVar[bool] = False

    def reads(self, schema: Schema) -> tuple[str, ...]:
        """The columns that `apply` gets besides its own. A `together` stage may have only these, and add columns.

        ROW_KEY and FOLD_KEY are there only for the rows that the stage was fitted on. Cross-fitting needs the second.
        """
        return ()

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        """The columns that take the place of `columns`. Before fitting, those that are certain."""
        raise NotImplementedError

    def outputs_are_known(self) -> bool:
        """Whether `outputs` gives all of them before fitting, so that later stages can be checked at once."""
        return False

    def apply(self, batch: Batch, /, *args: Any, **fitted: Any) -> Batch:
        raise NotImplementedError

    def invert(self, batch: Batch, columns: Schema, /, *args: Any, **fitted: Any) -> dict[str, Cells]:
        """`columns` again, from those outputs that `batch` has."""
        raise NotImplementedError

    def invertible(self) -> bool:
        return type(self).invert is not TableStage.invert

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, /, *args: Any, **fitted: Any) -> list[str]:
        """`apply` as operators: a value for each of the `outputs`, in their order."""
        raise NoOperator("it has no ONNX operators")


class Derivation(TableStage, frozen=True, kw_only=True):
    """Makes one column of others. It replaces the column of that name, if there is one."""

    name: str

    def uses(self) -> tuple[str, ...]:
        raise NotImplementedError

    def result(self, schema: Schema) -> Column:
        """The column that it makes. Raise ValueError for a mistake."""
        raise NotImplementedError


class DerivingStage(Stage, frozen=True):
    """Stands for several derivations, each of which may use what those before it made."""

    def derivations(self) -> Iterable[Derivation]:
        raise NotImplementedError


@cache
def _keywords(method: Any) -> tuple[str, ...]:
    declared = list(inspect.signature(method).parameters.values())[2:]
    return tuple(each.name for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
