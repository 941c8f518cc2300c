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
    """An option that takes one side or [height, width], as height and width."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def several(names: Names) -> tuple[str, ...]:
    """An option that takes one name or a list, as a tuple."""
    if isinstance(names, str):
        return (names,)
    return names or ()


def divisor(spread: Floats) -> Floats:
    """Zero becomes 1, as in scikit-learn. There is no epsilon: 1e-20 is a spread like any other."""
    return np.where(spread == 0, 1.0, spread)


class Stage(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """The base of all stages. A subclass declares its options as annotated fields.

    Raise ValueError in `__post_init__` for options that do not go together.
    """

    #: Wrong values that people often give an option, each with the advice to print.
    confusions: ClassVar[Mapping[str, str]] = {}
    #: For an option that chooses among methods, the formula of each.
    choices: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    #: A mapping option that collects the keys which are not options themselves.
    rest: ClassVar[str | None] = None
    #: The options that hold paths. They are not recorded, so that moving a project does not change its build.
    path_options: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def word(cls) -> str:
        """The name in pipeline.yaml: CenterCrop is center-crop."""
        return re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()

    def formula(self) -> str:
        """What the stage does, in a line for `zeromean check`."""
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    def formula_for(self, column: Column) -> str:
        """Like `formula`, with the constants for one column filled in.

        Args:
            column: The column that the stage gets.
        """
        return self.formula()

    def bound(self, schema: Schema) -> Self:
        """For a row stage or a derivation, a copy that is resolved against its input.

        Args:
            schema: The columns that reach the stage. Raise ValueError if they do not suit it.
        """
        return self

    def key_columns(self) -> tuple[str, ...]:
        """The columns that it orders or groups rows by. No stage takes them by default."""
        return ()

    def facts(self) -> dict[str, str]:
        """What the result depends on besides the options, such as the resizer. Serving warns if it differs."""
        return {}


class Geometry(Stage, frozen=True):
    """What `GridStage` and `ImageStage` share. Before any value stage, they run on each picture as it is decoded."""

    #: Whether every pixel that remains has the value that it had.
    keeps_values: ClassVar[bool] = False
    #: Whether it cuts a picture into several.
    tiles: ClassVar[bool] = False

    def size_after(self, height: int | None, width: int | None) -> tuple[int | None, int | None]:
        """The height and width of the result, with None for a side that depends on the picture.

        Args:
            height: The input's height, or None if it varies.
            width: The input's width, or None if it varies.
        """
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
    """A stage that resizes, crops or tiles. Define `warps`.

    It sees only a picture's size. zeromean applies its warps to the pixels, masks and boxes alike.

    Args:
        columns: The images, as names or globs. By default all.

    >>> from zeromean import GridStage, Warp
    >>> class TopHalf(GridStage, frozen=True):
    ...     def warps(self, height, width):
    ...         return [Warp((height, width), window=(0, 0, height // 2, width))]
    >>> [warp.output_size for warp in TopHalf().warps(100, 80)]
    [(50, 80)]
    """

    columns: Annotated[Names, about("The images, as names or globs. By default all. Masks and boxes follow.")] = None

    #: Whether it only resamples, and whether it only crops. A resize followed by a crop runs as one warp.
    resamples: ClassVar[bool] = False
    crops: ClassVar[bool] = False

    def warps(self, height: int, width: int) -> Iterable[Warp]:
        """One warp for each picture to make of the input. Raise BadInput if there is none.

        Args:
            height: The input's height.
            width: The input's width.
        """
        raise NotImplementedError

    def least_size(self, height: int, width: int) -> tuple[int, int]:
        """The smallest size at which an image may be decoded for this stage, to save time.

        Args:
            height: The full height.
            width: The full width.
        """
        return height, width

    def standard(self) -> Standard | None:
        """The equivalent step of torchvision and Hugging Face, for `zeromean export`. None if they have none."""
        return None


class ImageStage(Geometry, frozen=True):
    """A stage that works on the pixels of one `Picture` at a time, as it was decoded. Define `apply`.

    >>> import numpy as np
    >>> from zeromean import ImageStage, Picture
    >>> class Mirror(ImageStage, frozen=True):
    ...     def apply(self, picture):
    ...         return [picture.moved(np.fliplr)]
    >>> [picture.image.ravel() for picture in Mirror().apply(Picture(np.array([[[1], [2]]])))]
    [array([2, 1])]
    """

    def apply(self, picture: Picture) -> Iterable[Picture]:
        """The pictures to make of one picture. They keep its type and channels, and each needs a `place` of its own.

        Args:
            picture: The image with its mask. Do not change its arrays.
        """
        raise NotImplementedError


class RowStage(Stage, frozen=True):
    """A stage that chooses the rows of a build. `zeromean apply` and `Transform` skip it, as they never drop a row.

    Define `reads`. A stage that judges each row by itself then defines `keeps`. One that compares rows defines
    `describe`, which runs on the workers, and `choose`.

    >>> import numpy as np
    >>> from zeromean import Batch, RowStage
    >>> class Adults(RowStage, frozen=True):
    ...     def reads(self, schema):
    ...         return ("age",)
    ...     def keeps(self, batch):
    ...         return batch.floats(["age"])[:, 0] >= 18
    >>> Adults().keeps(Batch({"age": np.array([12, 40])}))
    array([False,  True])
    """

    #: Whether it drops copies of other rows. A build then calls `originals` in place of `choose`, to report both rows.
    finds_copies: ClassVar[bool] = False

    def reads(self, schema: Schema) -> tuple[str, ...]:
        """The names of the columns that it looks at, which may include ROW_KEY and CONTENT.

        Args:
            schema: The columns that reach the stage. Raise ValueError if they do not suit it.
        """
        raise NotImplementedError

    def acts_on(self) -> tuple[str, ...]:
        """The splits in which it drops rows. Empty means all."""
        return ()

    def measure(self, pixels: Array, valid: Flags | None) -> Array:
        """A short vector that stands in for one image or mask in the batches that the stage gets.

        It is taken while the picture is decoded, so a stage before `resize` needs no full-size copy.

        Args:
            pixels: The picture, as (height, width, channels).
            valid: False for nodata and padding, or None if every pixel is valid.
        """
        raise NotImplementedError

    def keeps(self, batch: Batch) -> Flags:
        """One flag for each row: True to keep it.

        Args:
            batch: The columns that `reads` names.
        """
        raise NotImplementedError

    def describe(self, batch: Batch) -> Array:
        """An array with a few bytes for each row, such as a hash, for `choose` to compare.

        Args:
            batch: The columns that `reads` names.
        """
        return self.keeps(batch)

    def choose(self, described: Iterator[tuple[str, Array]]) -> Iterator[Flags]:
        """Yields, for each batch, the flags of the rows to keep.

        Args:
            described: Each batch's split and result of `describe`. The batches of train come last.
        """
        return (flags for _, flags in described)

    def originals(self, described: Iterator[tuple[str, Array]]) -> Iterator[Array]:
        """Yields, for each batch, the number of the row that each row is a copy of, or -1 to keep it.

        Args:
            described: As for `choose`. Rows are numbered through all batches.
        """
        raise NotImplementedError


class Coverage(NamedTuple):
    """The categories of a column that were seen in training, against which new data is compared."""

    #: Every spelling, as text.
    known: list[str]
    #: How many cells of train had a value.
    filled: int
    #: If the fit records them: the train count of each category, and the category number of each entry of `known`.
    counts: tuple[int, ...] = ()
    codes: tuple[int, ...] = ()


class ColumnStage(Stage, frozen=True, kw_only=True):
    """Works on some columns, and may learn from them. `apply` takes what was learned as keyword arguments."""

    columns: Annotated[Names, about("Names or globs. By default every image, vector and numeric feature.")] = None
    except_: Annotated[Names, about("Names or globs of columns to leave out.")] = field(default=None, name="except")

    #: The remedy in the error for a text column that the stage does not accept.
    for_text: ClassVar[str] = ""
    #: Its parameters may be large, so it is given NumPy arrays and Arrow text in place of lists.
    keeps_arrays: ClassVar[bool] = False

    def parts(self, schema: Schema) -> tuple["ColumnStage", ...]:
        """The stages that together do this one's work, each on the columns that it accepts.

        Args:
            schema: The columns that reach the stage.
        """
        return (self,)

    def accepts(self, column: Column) -> bool:
        """Whether the stage can work on a column. By default it takes numbers.

        Args:
            column: A column that the option `columns` may name.
        """
        return column.kind == "number"

    def by_default(self, column: Column) -> bool:
        """Whether the stage takes a column when the option `columns` is not given.

        Args:
            column: A column that reaches the stage.
        """
        return column.role == "feature" and column.kind == "number"

    def prefers_images(self) -> bool:
        """Whether its options are meant for pixels, so that by default it takes only the images, if there are any."""
        return False

    def leaves(self, column: Column) -> bool:
        """Whether a column needs no work, and so passes through unchanged.

        Args:
            column: One of the stage's columns.
        """
        return False

    def needs(self, column: Column) -> type[Summary] | Collector | None:
        """The summary of the train split that `fit` takes, such as `Moments`. With None, `given` is called instead.

        Args:
            column: The column to summarize.
        """
        return None

    def pooling(self) -> Literal["channel", "pixel", "all"]:
        """For images: whether statistics are per channel, per pixel, or one set for all values."""
        return "channel"

    def fit(self, summary: Any) -> Params:
        """Learns parameters, which are saved in params.json and passed to `apply` by name.

        Args:
            summary: The summary that `needs` asked for, of the whole train split.
        """
        raise NotImplementedError

    def needs_stats(self) -> bool:
        """Whether `given` takes what the `fit-stats` before this stage found."""
        return False

    def given(self, column: Column, stats: Params) -> Params:
        """The parameters of a stage that needs no pass over the data.

        Args:
            column: The column to work on. Scalar columns come as one vector column.
            stats: What `fit-stats` found, if `needs_stats` is True.
        """
        return {}

    def shows_fit(self) -> bool:
        """Whether a build's summary prints its parameters. Return False if they only repeat another stage's."""
        return True

    def coverage(self, fitted: Params) -> Coverage | None:
        """For a stage that encodes categories: those that it knows, against which new data is matched.

        Args:
            fitted: The parameters of one column.
        """
        return None

    def invertible(self) -> bool:
        """Whether `invert` undoes `apply`."""
        return False

    def parameters(self) -> tuple[str, ...]:
        """The names that `apply` takes. One that starts with an underscore serves only the build, and is not saved."""
        return _keywords(type(self).apply)

    def apply(self, data: Any, /, *args: Any, **fitted: Any) -> Any:
        raise NotImplementedError


class ValueStage(ColumnStage, frozen=True):
    """A stage that maps numbers to numbers, in images and tables alike. Define `apply`.

    To learn from the train split, also define `needs` and `fit`. To be undone by `Transform.invert`, define `invert`.

    Args:
        columns: Names or globs. By default every image, vector and numeric feature.
        except_: Names or globs of columns to leave out. In a pipeline it is `except`.

    >>> import numpy as np
    >>> from zeromean import ValueStage
    >>> from zeromean.summaries import Moments
    >>> class Center(ValueStage, frozen=True):
    ...     def needs(self, column):
    ...         return Moments
    ...     def fit(self, summary):
    ...         return {"mean": summary.mean}
    ...     def apply(self, values, mean):
    ...         return values - mean
    >>> values = np.array([[1.0], [3.0]])
    >>> Center().apply(values, **Center().fit(Moments.of(values))).tolist()
    [[-1.0], [1.0]]
    """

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
        """The least and greatest possible result, or None if they are not known before fitting.

        Args:
            before: The same for the input.
        """
        return None

    def outcome(self) -> str:
        """What the values are like afterwards, for `zeromean check`, where bounds would not say it."""
        return ""

    def apply(self, values: Floats, /, *args: Any, **fitted: Any) -> Floats:
        """The new values, in the same shape.

        Args:
            values: A float64 array whose last axis runs over channels or columns. NaN is missing.
            **fitted: The result of `fit` or `given`, as arrays that broadcast against `values`.
        """
        raise NotImplementedError

    def invert(self, values: Floats, /, *args: Any, **fitted: Any) -> Floats:
        """Undoes `apply`.

        Args:
            values: Results of `apply`, or predictions of them.
            **fitted: As for `apply`.
        """
        raise NotImplementedError

    def invertible(self) -> bool:
        return type(self).invert is not ValueStage.invert

    def affine(self, /, *args: Any, **fitted: Any) -> tuple[Floats, Floats] | None:
        """The center and the scale, if `apply` is (x - center) / scale. `zeromean export` needs them.

        Args:
            **fitted: As for `apply`.
        """
        return None

    def onnx(self, graph: Graph, values: str, column: Column, /, *args: Any, **fitted: Any) -> str:
        """Adds `apply` to an ONNX graph, and returns the name of the result.

        Args:
            graph: The graph to add operators to.
            values: The name of the input in the graph.
            column: What the input holds.
            **fitted: As for `apply`.
        """
        raise NoOperator("it has no ONNX operators")


class TableStage(ColumnStage, frozen=True):
    """A stage that replaces columns with other columns. Define `outputs` and `apply`.

    To learn from the train split, also define `needs` and `fit`.

    Args:
        columns: Names or globs. By default every numeric feature.
        except_: Names or globs of columns to leave out. In a pipeline it is `except`.

    >>> import numpy as np
    >>> from zeromean import Batch, Column, TableStage
    >>> class Sign(TableStage, frozen=True):
    ...     def outputs(self, columns, fitted):
    ...         return {f"{name}_sign": Column(kind="number") for name in columns}
    ...     def apply(self, batch):
    ...         return Batch({f"{name}_sign": np.sign(batch.floats([name])[:, 0]) for name in batch.columns})
    >>> Sign().apply(Batch({"profit": np.array([-5, 8])})).columns
    {'profit_sign': array([-1.,  1.])}
    """

    #: Takes all of its columns in one call. Otherwise it is fitted and called for each alone.
    together: ClassVar[bool] = False
    #: Only leaves its columns out, so new rows need not have them. `apply` is never called.
    drops: ClassVar[bool] = False

    def reads(self, schema: Schema) -> tuple[str, ...]:
        """The names of the columns that `apply` gets besides its own, and leaves as they are.

        A `together` stage may have only these, and add columns. ROW_KEY and FOLD_KEY are there only for the rows that
        the stage was fitted on. Cross-fitting needs FOLD_KEY.

        Args:
            schema: The columns that reach the stage.
        """
        return ()

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        """The columns that `apply` makes.

        Args:
            columns: The columns that they replace.
            fitted: The result of `fit`. Before fitting it is None: return the outputs that are certain.
        """
        raise NotImplementedError

    def outputs_are_known(self) -> bool:
        """Whether `outputs` gives all of them before fitting, so that later stages can be checked at once."""
        return False

    def apply(self, batch: Batch, /, *args: Any, **fitted: Any) -> Batch:
        """A batch of the columns that `outputs` declares, with the same rows.

        Args:
            batch: One of the stage's columns, or all if `together` is set, and those that `reads` names.
            **fitted: The result of `fit` or `given`.
        """
        raise NotImplementedError

    def invert(self, batch: Batch, columns: Schema, /, *args: Any, **fitted: Any) -> dict[str, Cells]:
        """Undoes `apply`, and returns the input columns by name.

        Args:
            batch: Some or all of the outputs.
            columns: The input columns to recover.
            **fitted: As for `apply`.
        """
        raise NotImplementedError

    def invertible(self) -> bool:
        return type(self).invert is not TableStage.invert

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, /, *args: Any, **fitted: Any) -> list[str]:
        """Adds `apply` to an ONNX graph, and returns the name in the graph of each of the `outputs`, in order.

        Args:
            graph: The graph to add operators to.
            values: For each input column, its name in the graph.
            columns: The input columns.
            **fitted: As for `apply`.
        """
        raise NoOperator("it has no ONNX operators")


class Derivation(TableStage, frozen=True, kw_only=True):
    """Makes one column of others. It replaces the column of that name, if there is one."""

    name: str

    def uses(self) -> tuple[str, ...]:
        """The names of the columns that it computes from."""
        raise NotImplementedError

    def result(self, schema: Schema) -> Column:
        """The column that it makes. Raise ValueError for a mistake."""
        raise NotImplementedError


class DerivingStage(Stage, frozen=True):
    """A stage that expands into a sequence of `Derivation`s. Each may use the columns that earlier ones made."""

    def derivations(self) -> Iterable[Derivation]:
        raise NotImplementedError


@cache
def _keywords(method: Any) -> tuple[str, ...]:
    """The named parameters of an `apply` method, after `self` and the data."""
    declared = list(inspect.signature(method).parameters.values())[2:]
    variadic = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    return tuple(parameter.name for parameter in declared if parameter.kind not in variadic)
