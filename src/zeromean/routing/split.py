import math
from typing import Annotated

from msgspec import Meta, field

from zeromean.core.stage import Stage, about
from zeromean.routing.load import check_split_name

MOST_SPLITS = 100


class Split(Stage, frozen=True, kw_only=True):
    """Split the rows at random, by time, by a column or into folds. A plain random split is stable as data grows."""

    rest = "shares"

    shares: Annotated[
        dict[str, Annotated[float, Meta(ge=0, le=1)]],
        about("The share of each split. Write them directly under `split`, as in `{train: 0.8, test: 0.2}`."),
    ] = field(default_factory=dict)
    seed: Annotated[int, Meta(ge=0), about("The random seed.")] = 0
    group: Annotated[
        str | None, about("A column, or a regular expression on the id. Rows with the same value stay in one split.")
    ] = None
    stratify: Annotated[
        bool | str,
        about("Give each class the same shares. `true` goes by the target, or name a column. Numbers go by quantile."),
    ] = False
    order: Annotated[
        str | None, about("A column of dates or numbers to split along. The first split listed gets the earliest rows.")
    ] = None
    from_: Annotated[
        dict[str, int | float | str] | None,
        about("With `order`: where each later split starts, as in `{test: 2024-06-01}`."),
    ] = field(default=None, name="from")
    format: Annotated[str | None, about("With `order`: the strftime format of the dates.")] = None
    first_year: Annotated[
        Annotated[int, Meta(ge=1, le=9900)] | None,
        about("With `order`: two-digit years lie in the 100 years from this one. Required if some are from 40 to 68."),
    ] = None
    column: Annotated[str | None, about("A column whose values name the splits.")] = None
    folds: Annotated[
        Annotated[int, Meta(ge=2, le=MOST_SPLITS)] | None,
        about("Cross-validation: the number of folds. One becomes the split `validation`."),
    ] = None
    fold: Annotated[int, Meta(ge=0), about("With `folds`: the fold to hold out, from 0.")] = 0

    def __post_init__(self) -> None:
        self._check_choice()
        if self.shares:
            self._check_shares()
        if self.from_ and "train" in self.from_:
            raise ValueError("train takes the rows before the other splits. Remove it from `from`, or use `filter`.")
        if self.folds and self.fold >= self.folds:
            raise ValueError(f"there is no fold {self.fold}. Choose one from 0 to {self.folds - 1}.")
        if self.format:
            from zeromean.dates import check_format

            check_format(self.format)
        if len(self.names) > MOST_SPLITS:
            raise ValueError(f"there are more than {MOST_SPLITS} splits. Use fewer.")
        for name in (*self.shares, *(self.from_ or ())):
            check_split_name(name)

    def _check_choice(self) -> None:
        ways = {"shares": self.shares, "`from`": self.from_, "`column`": self.column, "`folds`": self.folds}
        given = [way for way, value in ways.items() if value]
        if not given:
            raise ValueError("needs shares, as in `{train: 0.8, test: 0.2}`, or `from`, `column` or `folds`.")
        if len(given) > 1:
            raise ValueError(f"has both {given[0]} and {given[1]}. Keep one.")
        if (self.from_ or self.format or self.first_year) and not self.order:
            raise ValueError(
                "`from`, `format` and `first-year` belong to `order`. Name the column of dates or numbers there."
            )
        if self.order and (self.column or self.folds):
            raise ValueError(f"`order` takes shares or `from`, not {given[0]}.")
        if self.fold and not self.folds:
            raise ValueError("`fold` belongs to `folds`. Say how many there are, as in `folds: 5`.")
        if self.key_columns() and (self.group or self.stratify or self.seed):
            deciding = "order" if self.order else "column"
            raise ValueError(f"`{deciding}` leaves nothing for `group`, `stratify` or `seed` to choose. Remove them.")

    def _check_shares(self) -> None:
        if not self.shares.get("train"):
            raise ValueError("give `train` a share: everything is learned from it.")
        total = sum(self.shares.values())
        if not math.isclose(total, 1, abs_tol=1e-6):
            raise ValueError(f"the shares add up to {total:g}. Make them add up to 1.")

    @property
    def names(self) -> list[str]:
        """The splits that the options name, as they are written."""
        if self.folds:
            return ["train", "validation"]
        return ["train", *self.from_] if self.from_ else [name for name, share in self.shares.items() if share]

    def key_columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.order, self.column) if name)

    def formula(self) -> str:
        if self.column:
            return f"the split that {self.column!r} names"
        if self.folds:
            return f"fold {self.fold} of {self.folds} is validation"
        parts = [f"{name} {share:.4g}" for name, share in self.shares.items()]
        parts += [f"{name} from {start}" for name, start in (self.from_ or {}).items()]
        return ", ".join(parts) + (f", in the order of {self.order!r}" if self.order else "")
