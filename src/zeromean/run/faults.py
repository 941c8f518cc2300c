"""Applies load's `on-error` to the bad files and rows that a pass has found."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil

from zeromean.core.errors import Mistakes, ZeromeanError
from zeromean.core.source import Fault
from zeromean.routing.load import Load
from zeromean.run.job import Job

_SHOWN, _ENOUGH = 50, 1000
_SKIP = "To leave bad input out, set `on-error: skip`{} in load."


def stop_at_many(job: Job, faults: Sequence[tuple[str, Fault]]) -> None:
    """A run that will fail goes on, so as to list all bad input at once. This ends it when it has found enough."""
    if job.pipeline.load.on_error == "fail" and len(faults) >= _ENOUGH:
        raise _listing(job, faults, _SKIP.format(""), is_complete=False)


def check_faults(job: Job, load: Load | None = None) -> None:
    """Raises unless all of the job's faults may be skipped, by its own `load` or by the one given."""
    load, faults = load or job.pipeline.load, job.faults
    share = len(faults) / job.count if faults else 0
    if faults and load.on_error == "fail":
        limit = f" and `max-skipped: {ceil(100 * len(faults) / job.count) / 100:g}`"
        raise _listing(job, faults, _SKIP.format(limit if share > load.max_skipped else ""))
    if share > load.max_skipped:
        fact = f"That is {share:.1%} of the input, more than `max-skipped: {load.max_skipped:g}`."
        raise _listing(job, faults, f"{fact} Fix the input, or raise that limit.")


def _listing(job: Job, faults: Sequence[tuple[str, Fault]], remedy: str, is_complete: bool = True) -> Mistakes:
    errors, previous = [], ""
    for split, fault in islice(_some_of_each_kind(faults), _SHOWN):
        new_remedy = "" if fault.remedy == previous else fault.remedy
        errors.append(ZeromeanError(fault.fact, new_remedy, place=job.folders[split] + fault.place()))
        previous = fault.remedy
    if len(faults) > 1:
        count = f"{len(faults):,}" if is_complete else f"at least {len(faults):,}"
        noun = "files" if faults[0][1].line is None else "rows"
        shown = f", {len(errors)} of them above" if len(faults) > len(errors) else ""
        remedy = f"There are {count} bad {noun}{shown}. {remedy}"
    return Mistakes(errors, remedy, names_option=True)


def _some_of_each_kind(faults: Sequence[tuple[str, Fault]]) -> Iterator[tuple[str, Fault]]:
    """In a long list, the faults with one remedy must not hide those with another."""
    kinds = len({fault.remedy for _, fault in faults}) if len(faults) > _SHOWN else 1
    seen = Counter[str]()
    for split, fault in faults:
        seen[fault.remedy] += 1
        if seen[fault.remedy] <= max(_SHOWN // kinds, 1):
            yield split, fault
