"""Runs tasks on this machine's cores: on threads, or once `isolate` is called, in processes."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import Self, cast

from zeromean.core.source import Result, Task
from zeromean.engines import Progress, Runner, died, guarded, silent
from zeromean.system import cancel, downloads, limits, platform, quiet, signals


class LocalEngine(Runner):
    """The engine for one machine.

    Args:
        workers: The most threads or processes. By default one for each core.
        progress: Shows how far each pass has got.
        owns_process: Allows forking, which starts workers at once but is safe only in zeromean's own command.
    """

    def __init__(self, workers: int | None = None, progress: Progress = silent, owns_process: bool = False) -> None:
        self.workers, self._progress, self._owns_process = workers or limits.cores(), progress, owns_process
        self._is_isolated = False
        self._processes: Executor | None = None
        #: Ends the passes that are under way, and the processes.
        self._running = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        downloads.forget()

    @property
    def forks(self) -> bool:
        return self._owns_process and platform.can_fork()

    def stop(self) -> None:
        self._is_isolated, self._processes = False, None
        self._running.close()

    def isolate(self, tasks: int) -> None:
        # A daemon process, such as a DataLoader's worker, may have no children. It stays with threads.
        if not self._is_isolated and not multiprocessing.current_process().daemon:
            self._is_isolated = True
            self.workers = max(min(self.workers, tasks), 1)

    def map(self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if not tasks:
            return
        if self._is_isolated and not self._processes:
            self._processes = self._fork() if self.forks else self._spawn()
        with self._running.enter_context(ExitStack()) as stack:
            pool = self._processes or self._threads(stack)
            tick = stack.enter_context(self._progress(label, len(tasks)))
            waiting, submitted = iter(tasks), deque[tuple[Task, Future[Result]]]()
            try:
                # A few tasks ahead keep every worker busy while results are taken in order, in bounded memory.
                while True:
                    for task in islice(waiting, 2 * self.workers + 1 - len(submitted)):
                        submitted.append((task, pool.submit(guarded, work, task)))
                    if not submitted:
                        return
                    _, oldest = submitted[0]
                    result = oldest.result()
                    submitted.popleft()
                    tick()
                    yield result
            except BrokenExecutor:
                raise died([task for task, future in submitted if not future.done() or future.exception()]) from None

    def _threads(self, stack: ExitStack) -> Executor:
        stop = threading.Event()
        pool = ThreadPoolExecutor(self.workers, initializer=cancel.obey, initargs=(stop,))
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        return pool

    def _fork(self) -> Executor:
        from concurrent.futures import ProcessPoolExecutor

        platform.return_freed_memory()
        pool = ProcessPoolExecutor(self.workers, multiprocessing.get_context("fork"), _start_worker, (os.getpid(),))
        self._running.callback(pool.shutdown)
        others = set(multiprocessing.active_children())
        with signals.deferred():
            try:
                pool.submit(int)  # the first task starts every worker
            finally:
                for worker in set(multiprocessing.active_children()) - others:
                    self._running.callback(worker.kill)
        return pool

    def _spawn(self) -> Executor:
        import loky

        environment = {"OPENBLAS_NUM_THREADS": "1"}
        pool = loky.ProcessPoolExecutor(
            self.workers, initializer=_start_worker, initargs=(os.getpid(),), env=environment
        )
        self._running.callback(pool.shutdown, kill_workers=True)
        with signals.blocked():
            pool.submit(int)  # the first task starts every worker
        return cast(Executor, pool)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver ends its workers itself
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signals.unblock()
    platform.keep_freed_memory()
    quiet.silence_codecs()
    gc.freeze()

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
