"""Runs tasks on this machine's cores: on threads, or once `isolate` is called, in processes."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, Self

from zeromean.core.source import Result, Task
from zeromean.engines import Progress, died, guarded, silent
from zeromean.system import cancel, platform, quiet


class LocalEngine:
    """With `owns_process` it may fork, which starts workers at once but is safe only in zeromean's own command."""

    is_remote = False

    def __init__(self, workers: int | None = None, progress: Progress = silent, owns_process: bool = False) -> None:
        self.workers, self._progress, self._owns_process = workers or platform.cores(), progress, owns_process
        self._processes: Any = None
        self._passes = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def forks(self) -> bool:
        return self._owns_process and platform.can_fork()

    def check_reach(self, folder: str) -> None:
        """Every worker is on this machine."""

    def check_input(self, location: str) -> None:
        """Every worker is on this machine."""

    def stop(self) -> None:
        self._passes.close()
        if (pool := self._processes) is not None:
            self._processes, workers = None, list((pool._processes or {}).values())
            for worker in workers:  # before Python 3.14 a pool has no public way to do this
                with suppress(ProcessLookupError):
                    os.kill(worker.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            pool.shutdown(wait=True)

    def isolate(self, tasks: int) -> None:
        if self._processes is not None:
            return
        self.workers = max(min(self.workers, tasks), 1)
        start = {"initializer": _start_worker, "initargs": (os.getpid(),)}
        if self.forks:
            import multiprocessing
            from concurrent.futures import ProcessPoolExecutor

            platform.return_freed_memory()
            self._processes = ProcessPoolExecutor(self.workers, multiprocessing.get_context("fork"), **start)  # type: ignore[call-overload]
        else:
            import loky

            self._processes = loky.ProcessPoolExecutor(self.workers, env={"OPENBLAS_NUM_THREADS": "1"}, **start)

    def map(self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if not tasks:
            return
        with self._passes.enter_context(ExitStack()) as stack:
            pool, tick = self._processes or self._threads(stack), stack.enter_context(self._progress(label, len(tasks)))
            waiting, flying = iter(tasks), deque[tuple[Task, Future[Result]]]()
            try:
                # A few tasks ahead keep every worker busy while results are taken in order, in bounded memory.
                while True:
                    for task in islice(waiting, 2 * self.workers + 1 - len(flying)):
                        flying.append((task, pool.submit(guarded, work, task)))
                    if not flying:
                        return
                    result = flying[0][1].result()
                    flying.popleft()
                    tick()
                    yield result
            except BrokenExecutor:
                raise died([task for task, future in flying if not future.done() or future.exception()]) from None

    def _threads(self, stack: ExitStack) -> Executor:
        stop = threading.Event()
        pool = ThreadPoolExecutor(self.workers, initializer=cancel.obey, initargs=(stop,))
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        return pool


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver ends its workers itself
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    platform.keep_freed_memory()
    quiet.silence_codecs()
    gc.freeze()

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
