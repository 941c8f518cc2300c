"""What `on-error` makes of the bad files and rows that a pass has found."""

from collections.abc import Sequence

from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Fault
from zeromean.routing.load import Load
from zeromean.run.job import Job

_SHOWN, _ENOUGH = 50, 1000
_SKIP = "To leave bad input out, set `on-error: skip` in load."


def stop_at_many(job: Job, faults: Sequence[tuple[str, Fault]]) -> None:
    """A run that will fail goes on, to list the bad input all at once, but not for ever."""
    if job.pipeline.load.on_error == "fail" and len(faults) >= _ENOUGH:
        raise _listing(job, faults, "at least ", _SKIP)


def check_faults(job: Job, load: Load | None = None) -> None:
    """By the job's own options, unless others are given."""
    load, faults = load or job.pipeline.load, job.faults
    if faults and load.on_error == "fail":
        raise _listing(job, faults, "", _SKIP)
    if len(faults) > load.max_skipped * job.count:
        share = f"That is {len(faults) / job.count:.1%} of the input, more than `max-skipped: {load.max_skipped:g}`."
        raise _listing(job, faults, "", f"{share} Mend the input, or raise that.")


def _listing(job: Job, faults: Sequence[tuple[str, Fault]], bound: str, advice: str) -> ZeromeanError:
    lines, last_remedy = [], ""
    for split, fault in faults[:_SHOWN]:
        remedy = "" if fault.remedy == last_remedy else fault.remedy
        lines.append(str(ZeromeanError(fault.fact, remedy, place=job.folders[split] + fault.place())))
        last_remedy = fault.remedy
    if len(faults) > 1:
        noun = "files" if faults[0][1].line is None else "rows"
        shown = f", the first {_SHOWN} above" if len(faults) > _SHOWN else ""
        advice = f"There are {bound}{len(faults):,} bad {noun}{shown}. {advice}"
    return ZeromeanError("\n".join([*lines, advice]))
