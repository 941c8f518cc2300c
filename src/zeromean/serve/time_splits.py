"""For `Dataset.windows`: checks that a build kept its series whole, and that `history` leads up to the split."""

from collections.abc import Collection, Sequence

from zeromean.core.errors import ZeromeanError, listed
from zeromean.record.params import ParamsFile, stage_of
from zeromean.routing.split import Split

#: The order in time of splits that came from separate files.
_USUAL_ORDER = "train", "val", "valid", "validation", "test"


def check_series_are_whole(params: ParamsFile, has_order: bool) -> None:
    for stage in params.stages:
        if stage.stage == "shuffle" and not has_order:
            raise ZeromeanError("the build is shuffled.", "Name the column of times in `order`.", place="windows")
        if stage.stage == "split" and not any(map(stage.options.get, ("order", "from", "column", "group"))):
            fact = "the build is split at random, which leaves holes in every series."
            raise ZeromeanError(fact, "Give `split` an `order` or a `group`, and build again.", place="windows")


def date_formats(params: ParamsFile) -> dict[str, str]:
    """The `format` that `split` was given, by the name of its `order` column."""
    splits = [stage.options for stage in params.stages if stage.stage == "split"]
    return {options["order"]: options["format"] for options in splits if options.get("format")}


def ordered_history(
    params: ParamsFile, splits: Collection[str], split: str, history: Sequence[str], has_order: bool
) -> Sequence[str]:
    """`history`, earliest first. Raises an error if a window would jump over a split, or look into a later one."""
    timeline = [name for name in _timeline(params) if name in splits]
    if not history or not {split, *history} <= set(timeline):
        return history
    earlier = timeline[: timeline.index(split)]
    if later := [name for name in history if name not in earlier]:
        if has_order:  # `Windows` then compares the rows' own times
            return history
        fact = f"`history` has {listed(later)}, which does not come before {split!r}."
        raise ZeromeanError(fact, "Name only earlier splits.", place="windows")
    needed = earlier[min(map(earlier.index, history)) :]
    if skipped := [name for name in needed if name not in history]:
        fact = f"the first windows would jump over {listed(skipped)}, between `history` and {split!r}."
        raise ZeromeanError(fact, f"Give `history={needed}`.", place="windows")
    return needed


def _timeline(params: ParamsFile) -> Sequence[str]:
    """The names of the splits, earliest first."""
    for record in params.stages:
        if record.stage == "split" and record.options.get("order"):
            split = stage_of(record, Split)
            starts = split.from_ or {}
            if any(isinstance(start, str) for start in starts.values()):  # ISO 8601 dates, which sort as text
                starts = {name: str(start) for name, start in starts.items()}
            names = ["train", *sorted(starts, key=starts.__getitem__)] if starts else split.names
            # `split` divides train alone, so any other split that `load` gave comes after its parts.
            return [*names, *(name for name in _USUAL_ORDER if name not in names)]
    return _USUAL_ORDER
