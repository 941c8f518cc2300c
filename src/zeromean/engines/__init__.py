"""What the engines share. `local` runs tasks on this machine, and `cluster` on Dask."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from zeromean.core.errors import ZeromeanError, plugin_faults
from zeromean.core.source import Engine, Result, Task

#: Called with a pass's name and its number of tasks. What it yields is called once for each finished task.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


def silent(label: str, total: int) -> AbstractContextManager[Callable[[], object]]:
    return nullcontext(lambda: None)


def guarded(work: Callable[[Task], Result], task: Task) -> Result:
    """Runs one task, and reports an exception in a plug-in as the user's error."""
    with plugin_faults():
        return work(task)


def died(tasks: Sequence[object]) -> ZeromeanError:
    """The error for a worker that died while it may have been running one of these tasks."""
    named = [str(task) for task in tasks if type(task).__str__ is not object.__str__]
    remedy = "Try fewer --workers, or remove the file that crashes it."
    if named:
        remedy += "\n  ".join([" In flight were:", *dict.fromkeys(named)])
    return ZeromeanError("a worker died, from a crash or for lack of memory.", remedy)


class Runner(Engine, Protocol):
    """An engine with all that a whole build needs. The defaults are right for one that stays in this process."""

    #: Whether workers may be on other machines.
    is_remote: bool = False

    def isolate(self, tasks: int) -> None:
        return

    def check_input(self, location: str) -> None:
        return

    def check_reach(self, folder: str) -> None:
        """Refuses to go on if a worker would not see what is written in this folder."""
        return

    def stop(self) -> None:
        """Ends all work. Nothing is written after it returns."""
        return
