import math
from typing import Annotated

from msgspec import Meta

from zeromean.core.stage import Stage, about
from zeromean.routing.load import check_split_name


class Split(Stage, frozen=True, kw_only=True):
    """Divide the train rows by a hash of their ids, so that no row moves when data is added."""

    rest = "shares"

    shares: Annotated[
        dict[str, Annotated[float, Meta(ge=0, le=1)]], about("A share for each name, as in `train: 0.8, test: 0.2`.")
    ]
    seed: Annotated[int, Meta(ge=0), about("Another seed gives another division.")] = 0
    group: Annotated[
        str | None, about("A column, or a regular expression on the id. The rows of a group stay together.")
    ] = None
    stratify: Annotated[
        bool | str, about("Exact shares for each class of the label or target, or of the column named.")
    ] = False

    def __post_init__(self) -> None:
        if not self.shares.get("train"):
            raise ValueError("give `train` a share: everything is learned from it.")
        if not math.isclose(total := sum(self.shares.values()), 1, abs_tol=1e-6):
            raise ValueError(f"the shares add up to {total:g}. Make them add up to 1.")
        if len(self.shares) > 100:
            raise ValueError("there are more than 100 splits. Use fewer.")
        for name in self.shares:
            check_split_name(name)

    def formula(self) -> str:
        return ", ".join(f"{name} {share:.4g}" for name, share in self.shares.items())
