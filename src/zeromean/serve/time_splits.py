"""For `Dataset.windows`: checks that a build kept its series whole, and that `history` leads up to the split."""

from collections.abc import Collection, Sequence

from zeromean.core import arrow
from zeromean.core.errors import BadValues, ZeromeanError, listed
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


def split_by_time(params: ParamsFile) -> Split | None:
    """The build's `split`, if it has an `order`."""
    records = (record for record in params.stages if record.stage == "split" and record.options.get("order"))
    return next((stage_of(record, Split) for record in records), None)


def ordered_history(
    params: ParamsFile, splits: Collection[str], split: str, history: Sequence[str], has_order: bool
) -> Sequence[str]:
    """`history`, earliest first. Raises an error if a window would jump over a split, or look into a later one."""
    if not history:
        return history
    timeline = [name for name in _timeline(params) if name in splits]
    if not {split, *history} <= set(timeline):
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
    split = split_by_time(params)
    if split is None:
        return _USUAL_ORDER
    names = ["train", *_in_order_of_starts(split)] if split.from_ else split.names
    # `split` divides train alone, so any other split that `load` gave comes after its parts.
    return [*names, *(name for name in _USUAL_ORDER if name not in names)]


def _in_order_of_starts(split: Split) -> list[str]:
    """The splits that `from` names. Dates are read, since as text 15/01/2024 comes after 01/06/2024."""
    starts = split.from_ or {}
    if len(starts) == 1 or not any(isinstance(start, str) for start in starts.values()):
        return sorted(starts, key=starts.__getitem__)
    from zeromean.dates import DateEvidence, read_dates

    texts = arrow.strings(map(str, starts.values()))
    try:
        formats = [split.format] if split.format else DateEvidence.of(texts).formats()
        seconds = read_dates(texts, formats, first_year=split.first_year).seconds()
    except BadValues as error:
        remedy = "Write them as in 2024-06-01, or give `split` their `format`, and build again."
        raise ZeromeanError(f"`from` of `split` {error.fact}", remedy, place="windows") from None
    return [name for _, name in sorted(zip(seconds.tolist(), starts, strict=True))]
