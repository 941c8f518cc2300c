"""What runs on a Dask worker, and the form in which calls and answers travel."""

import importlib
import os
import pickle
import platform as python
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from zeromean.core.errors import ZeromeanError, in_plugin
from zeromean.core.version import __version__
from zeromean.engines import guarded
from zeromean.system import cancel, platform, storage

#: Seconds that a stopped run waits for its tasks to reach their next read or write.
HALTING = 5.0
#: All that can change a build's bytes. An optional library that is missing gives its own error when it is needed.
_LIBRARIES = (
    "numpy",
    "pyarrow",
    "pillow",
    "simplejpeg",
    "kornia-rs",
    "imagecodecs",
    "tifffile",
    "cykooz.resizer",
    "isal",
    "msgspec",
)
_OPTIONAL = ("pillow-heif", "python-calamine")


@dataclass(frozen=True)
class Terms:
    """What a worker must have and see to work for a run. They travel with each task."""

    run: str
    versions: tuple[tuple[str, str], ...]
    #: Files that hold the run's name, each beside a folder that workers write to.
    probes: tuple[str, ...] = ()
    #: Some input files, with their sizes.
    inputs: tuple[tuple[str, int], ...] = ()


@dataclass
class _Run:
    stop: threading.Event = field(default_factory=threading.Event)
    busy: int = 0
    met: Terms | None = None


_runs: dict[str, _Run] = {}
_changed = threading.Condition()


def dumps(value: object) -> bytes:
    return bytes(importlib.import_module("cloudpickle").dumps(value))


def sealed(function: Callable[..., object], *arguments: object) -> bytes:
    """Bytes whose unpickling makes the call.

    Dask would look into tuples, lists and strings for tasks and keys. It leaves bytes alone, and its scheduler
    then needs neither zeromean nor a plug-in's code.
    """
    return pickle.dumps(_Call(function, arguments))


@dataclass
class _Call:
    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def opened(answer: bytes) -> Any:
    """The results of `perform`."""
    result, error = pickle.loads(answer)
    if error:
        raise error
    return result


@cache  # a worker keeps the code that it has loaded, whatever is installed later
def versions() -> tuple[tuple[str, str], ...]:
    found = {"Python": ".".join(python.python_version_tuple()[:2]), "zeromean": __version__}
    found |= dict.fromkeys(_LIBRARIES, "absent")
    for name in (*_LIBRARIES, *_OPTIONAL):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return tuple(found.items())


def refusal(address: str, name: object, objection: str) -> str:
    worker = address if name in (None, address) else f"{name} ({address})"
    return f"worker {worker} is refused: it {objection}"


def objection(terms: Terms) -> str | None:
    """Why this worker cannot work for the run, if it cannot."""
    own = dict(versions())
    if other := [
        f"{name} {own[name]}, not {wanted}" for name, wanted in terms.versions if own.get(name, wanted) != wanted
    ]:
        return f"has {'; '.join(other)}. Install the driver's versions there."
    remedy = "Use storage that every machine reaches under the same name."
    for location, size in terms.inputs:
        if trouble := _trouble(_read, location, size):
            return f"cannot read the input {storage.redacted(location)}{trouble}\n  {remedy}"
    for probe in terms.probes:
        if trouble := _trouble(_write, probe, terms.run):
            folder = storage.redacted(os.path.dirname(probe))
            return f"does not share the folder {folder}{trouble}\n  {remedy} `cache:` moves the work folder."
    return None


def _trouble(check: Callable[..., bool], *arguments: object) -> str | None:
    try:
        return None if check(*arguments) else ": it has other content there."
    except OSError as error:
        return f": {error.strerror or error}."
    except ZeromeanError as error:
        return f".\n  {error}"


def _read(location: str, size: int) -> bool:
    storage.read(location, 0, 1)
    return storage.at(location).stamp(location)[0] == size


def _write(probe: str, run: str) -> bool:
    if storage.read(probe) != run.encode():
        return False
    storage.write(own := f"{probe}-{os.urandom(4).hex()}", b"")
    storage.at(own).remove([own])
    return True


def perform(terms: Terms, call: bytes) -> bytes:
    """Does a bundle of tasks. An error travels as an answer, so that Dask logs nothing of the user's data."""
    with _changed:
        run = _runs.setdefault(terms.run, _Run())
        run.busy += 1
    cancel.obey(run.stop)
    try:
        cancel.checkpoint()
        if run.met != terms:
            if reason := objection(terms):
                raise _refused(reason)
            platform.keep_freed_memory()
            run.met = terms
        work, tasks = _unpacked(call)
        return dumps(([guarded(work, task) for task in tasks], None))
    except Exception as error:
        return _failure(error)
    finally:
        cancel.obey(threading.Event())  # the thread is Dask's, and goes on to other work
        with _changed:
            run.busy -= 1
            _changed.notify_all()


def _unpacked(call: bytes) -> Any:
    try:
        return pickle.loads(call)
    except Exception as error:
        raise _refused(f"cannot load a stage: {in_plugin(error) or error}") from None


def _refused(reason: str) -> ZeromeanError:
    worker = importlib.import_module("distributed").get_worker()
    return ZeromeanError(refusal(worker.address, worker.name, reason))


def _failure(error: Exception) -> bytes:
    if not isinstance(error, ZeromeanError | OSError):
        error.add_note(storage.redacted("On the worker:\n" + "".join(traceback.format_tb(error.__traceback__))))
    try:
        pickle.loads(answer := dumps((None, error)))
    except Exception:  # not every exception can be rebuilt from its arguments
        return dumps((None, RuntimeError(storage.redacted("".join(traceback.format_exception(error))))))
    return answer


def halt(name: str) -> None:
    """Ends a run's tasks at their next read or write. Any that start later do nothing."""
    with _changed:
        run = _runs.setdefault(name, _Run())
        run.stop.set()
        run.met = None
        _changed.wait_for(lambda: not run.busy, HALTING)
