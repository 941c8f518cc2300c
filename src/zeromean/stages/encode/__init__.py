from typing import Annotated, Any, Literal

from msgspec import Meta, field

from zeromean.core.errors import listed
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import ColumnStage, Names, TableStage, about
from zeromean.stages.encode.categories import MultiHot, OneHot, Ordinal, is_list
from zeromean.stages.encode.statistics import Frequency, TargetMean

FORMULAS = {
    "one-hot": "a 0/1 column `NAME=value` for each category; an unseen value gives all 0",
    "ordinal": "the category's number, from 0; an unseen value is -1",
    "multi-hot": "a 0/1 column `NAME=value` for each value, where a cell holds several",
    "frequency": "the category's share of the train rows; an unseen value is 0",
    "target": "the category's mean target, smoothed towards the overall mean, which an unseen value gets",
}
_CHOICES = {"as": FORMULAS}
#: The encodings that keep a list of categories, which can be ordered, pooled and decoded.
_LISTING = ("one-hot", "ordinal", "multi-hot")
Count = Annotated[int, Meta(ge=1)]


class Encode(TableStage, frozen=True):
    """Turn categories into numbers, fitted on train. A text target becomes class numbers, as with LabelEncoder."""

    choices = _CHOICES

    columns: Annotated[
        Names, about("Names or globs. By default every text or list column, the target too, but no id or key.")
    ] = None
    as_: Annotated[Literal["one-hot", "ordinal", "multi-hot", "frequency", "target"], about("The encoding.")] = field(
        default="one-hot", name="as"
    )
    order: Annotated[
        tuple[str, ...] | None, about("Every category, in the order to number them. By default they are sorted.")
    ] = None
    min_count: Annotated[
        Count | None, about("Values with fewer train rows, and unseen ones, share the category `(other)`.")
    ] = None
    top: Annotated[Count | None, about("Keep this many of the commonest values. The rest share `(other)`.")] = None
    missing: Annotated[
        Literal["keep", "category"], about("Keep missing values missing, or make them the category `(missing)`.")
    ] = "keep"
    separator: Annotated[
        Annotated[str, Meta(min_length=1)] | None, about("For `as: multi-hot`: the text between the values in a cell.")
    ] = None
    smooth: Annotated[
        Annotated[float, Meta(ge=0, le=1e15)] | Literal["auto"],
        about("For `as: target`: the weight of the overall mean, in rows. `auto` is as in TargetEncoder."),
    ] = "auto"
    folds: Annotated[
        int, Meta(ge=2, le=100), about("For `as: target`: a train row gets the means of the other folds.")
    ] = 5
    max_categories: Annotated[
        int, Meta(ge=1, le=200_000), about("A feature with more is an error, except under `frequency` and `target`.")
    ] = 100
    same_as: Annotated[dict[str, str] | None, about("Spellings to merge, as in `{NYC: New York}`.")] = None

    def __post_init__(self) -> None:
        pools = self.min_count is not None or self.top is not None
        if (pools or self.order) and self.as_ not in _LISTING:
            raise ValueError(f"`order`, `min-count` and `top` are not for `as: {self.as_}`. Remove them.")
        if self.order is not None and not 0 < len(self.order) == len(set(self.order)):
            raise ValueError("`order` must list each category once.")
        if self.order and pools:
            raise ValueError("`order` leaves nothing for `min-count` or `top` to choose. Remove them.")
        if self.separator and self.as_ != "multi-hot":
            raise ValueError("`separator` belongs to multi-hot. Add `as: multi-hot`.")
        if (self.smooth, self.folds) != ("auto", 5) and self.as_ != "target":
            raise ValueError("`smooth` and `folds` belong to target encoding. Add `as: target`.")

    def parts(self, schema: Schema) -> tuple[ColumnStage, ...]:
        """The encoder of the features, and that of the target."""
        has_missing, same_as = self.missing == "category", self.same_as or {}
        # An order that is given for all columns is not meant for the target.
        classes = Ordinal(for_target=True, same_as=same_as, order=self.order if self.columns else None)
        if self.as_ == "target":
            return self._target_mean(schema), classes
        if self.as_ == "frequency":
            return Frequency(same_as=same_as, has_missing=has_missing), classes
        options: dict[str, Any] = {"same_as": same_as, "order": self.order, "has_missing": has_missing}
        options |= {"min_count": self.min_count, "top": self.top}
        limit = max(self.max_categories, self.top or 0)
        if self.as_ == "multi-hot":
            options["separator"] = self.separator
            return MultiHot(limit=limit, **options), MultiHot(for_target=True, **options)
        encoder = OneHot if self.as_ == "one-hot" else Ordinal
        return encoder(limit=limit, **options), classes

    def _target_mean(self, schema: Schema) -> TargetMean:
        targets = [name for name, column in schema.items() if column.role == "target" and not column.shape]
        if not targets:
            raise ValueError("`as: target` needs a target. Set `target` in load.")
        if len(targets) > 1:
            raise ValueError(f"`as: target` needs one target, not {listed(targets)}. `drop` the others first.")
        column = schema[targets[0]]
        return TargetMean(
            same_as=self.same_as or {},
            target=targets[0],
            has_classes=column.kind != "number" or bool(column.names),
            class_names=column.names if column.kind == "number" else (),
            smooth=None if isinstance(self.smooth, str) else self.smooth,
            folds=self.folds,
        )

    def by_default(self, column: Column) -> bool:
        return (column.kind == "text" or is_list(column)) and column.role not in ("id", "key")

    def invertible(self) -> bool:
        return self.as_ in _LISTING
