"""Applies load's `on-error` to the bad files and rows that a pass has found."""

from collections.abc import Sequence

from zeromean.core.errors import Mistakes, ZeromeanError
from zeromean.core.source import Fault
from zeromean.routing.load import Load
from zeromean.run.job import Job

_SHOWN, _ENOUGH = 50, 1000
_SKIP = "To leave bad input out, set `on-error: skip` in load."


def stop_at_many(job: Job, faults: Sequence[tuple[str, Fault]]) -> None:
    """A run that will fail goes on, so as to list all bad input at once. This ends it when it has found enough."""
    if job.pipeline.load.on_error == "fail" and len(faults) >= _ENOUGH:
        raise _listing(job, faults, _SKIP, is_complete=False)


def check_faults(job: Job, load: Load | None = None) -> None:
    """Raises unless all of the job's faults may be skipped, by its own `load` or by the one given."""
    load, faults = load or job.pipeline.load, job.faults
    if faults and load.on_error == "fail":
        raise _listing(job, faults, _SKIP)
    if len(faults) > load.max_skipped * job.count:
        share = f"That is {len(faults) / job.count:.1%} of the input, more than `max-skipped: {load.max_skipped:g}`."
        raise _listing(job, faults, f"{share} Fix the input, or raise that limit.")


def _listing(job: Job, faults: Sequence[tuple[str, Fault]], remedy: str, is_complete: bool = True) -> Mistakes:
    errors, previous = [], ""
    for split, fault in faults[:_SHOWN]:
        new_remedy = "" if fault.remedy == previous else fault.remedy
        errors.append(ZeromeanError(fault.fact, new_remedy, place=job.folders[split] + fault.place()))
        previous = fault.remedy
    if len(faults) > 1:
        count = f"{len(faults):,}" if is_complete else f"at least {len(faults):,}"
        noun = "files" if faults[0][1].line is None else "rows"
        shown = f", the first {_SHOWN} above" if len(faults) > _SHOWN else ""
        remedy = f"There are {count} bad {noun}{shown}. {remedy}"
    return Mistakes(errors, remedy, names_option=True)
