"""The passes of a build up to its last fit, with the work files in memory. It uses no disk and starts no process."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from zeromean.core.errors import plugin_faults
from zeromean.core.source import Result, Task
from zeromean.engines import Runner
from zeromean.routing.pipeline import Pipeline
from zeromean.run import held_out, precision
from zeromean.run.build import run_pass
from zeromean.run.chunks import Rows
from zeromean.run.job import Job, open_job
from zeromean.system import in_memory, limits

#: The passes that only a build's files need.
_UNNEEDED = ("fingerprint", "shuffle", "write")


class Threads(Runner):
    """An engine that stays in this process, since no other would see the work files."""

    def map(self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if len(tasks) <= 2:  # a small table, for which threads would only take turns
            yield from map(work, tasks)
            return
        with ThreadPoolExecutor(limits.cores()) as pool:
            yield from pool.map(work, tasks)


@contextmanager
def fitted(pipeline: Pipeline) -> Iterator[tuple[Job, list[Rows]]]:
    """The job with all of its fits, and the rows as they were read, before any stage chose or split them."""
    with in_memory.STORE.folder() as scratch, plugin_faults():
        job = open_job(pipeline, Threads(), scratch)
        loaded: list[Rows] = []
        for step in job.passes():
            if step.kind not in _UNNEEDED:
                run_pass(job, step)
            if step.kind == "read":
                held_out.check_unused_split_column(job)
                loaded = [rows for pieces in job.splits.values() for rows in pieces]
        precision.check_integers(job)
        yield job, loaded
