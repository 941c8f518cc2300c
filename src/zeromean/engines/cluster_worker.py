"""The worker's side of the Dask engine: it checks that it matches the driver, runs tasks, and can be stopped."""

import importlib
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple

from zeromean.core.errors import ZeromeanError, in_plugin
from zeromean.core.version import __version__
from zeromean.engines import guarded
from zeromean.system import cancel, downloads, memory, storage

#: Seconds that a stopped run waits for its tasks to reach their next read or write.
HALT_TIMEOUT = 5.0
#: All that can change a build's bytes. An optional library that is missing gives its own error when it is needed.
_LIBRARIES = ("numpy", "pyarrow", "msgspec", "isal")
_LIBRARIES_FOR_IMAGES = ("pillow", "simplejpeg", "kornia-rs", "imagecodecs", "tifffile", "cykooz.resizer")
_OPTIONAL = ("pillow-heif", "python-calamine")


class Requirements(NamedTuple):
    """The versions that a worker must have, and the files that it must see, for one run. Each task carries them."""

    run: str
    versions: dict[str, str]
    #: Files that hold the run's name, each beside a folder that workers write to.
    probes: list[str]
    #: Some input files, with their sizes.
    inputs: dict[str, int]

    @classmethod
    def new(cls) -> "Requirements":
        return cls(os.urandom(8).hex(), _versions(), [], {})


@dataclass
class _Run:
    stop: threading.Event = field(default_factory=threading.Event)
    busy: int = 0
    checked: Requirements | None = None


_runs: dict[str, _Run] = {}
_changed = threading.Condition()


@dataclass
class _Call:
    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def pickled_call(function: Callable[..., object], *arguments: object) -> bytes:
    """Bytes whose unpickling makes the call. Dask looks into no bytes, so its scheduler needs none of our code."""
    return pickle.dumps(_Call(function, arguments))


def dumps(value: object) -> bytes:
    return bytes(importlib.import_module("cloudpickle").dumps(value))


def results_of(answer: bytes) -> Any:
    """Unpickles what `perform` returned, and raises it if it is an error."""
    results = pickle.loads(answer)
    if isinstance(results, Exception):
        raise results
    return results


@cache  # a worker keeps the code that it has loaded, whatever is installed later
def _versions() -> dict[str, str]:
    found = dict.fromkeys((*_LIBRARIES, *_LIBRARIES_FOR_IMAGES), "absent")
    for name in (*found, *_OPTIONAL):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return {"Python": f"{sys.version_info.major}.{sys.version_info.minor}", "zeromean": __version__, **found}


def readable_size(location: str) -> int:
    storage.read(location, 0, 1)
    return storage.at(location).stamp(location)[0]


def refusal(address: str, name: object, fact: str, remedy: str) -> ZeromeanError:
    worker = address if name in (None, address) else f"{name} ({address})"
    return ZeromeanError(f"worker {worker} is refused: it {fact}", remedy)


def mismatch(requirements: Requirements) -> tuple[str, str] | None:
    """Why this worker cannot work for the run, if it cannot: the fact and the remedy."""
    for name, here in _versions().items():
        if requirements.versions.get(name, here) != here:
            return f"has {name} {here}, not {requirements.versions[name]}.", "Install the driver's versions there."
    remedy = "Use storage that every machine reaches under the same name. `cache:` moves the work folder."
    try:
        for location, size in requirements.inputs.items():
            failing = f"cannot read the input {storage.redacted(location)}"
            if readable_size(location) != size:
                return f"{failing}: it has other content there.", remedy
        for probe in requirements.probes:
            failing = f"does not share the folder {storage.redacted(os.path.dirname(probe))}"
            if storage.read(probe) != requirements.run.encode():
                return f"{failing}: it has other content there.", remedy
            trial = f"{probe}-{os.urandom(4).hex()}"
            storage.write(trial, b"")
            storage.at(trial).remove([trial])
    except OSError as error:
        return f"{failing}: {error.strerror or error}.", remedy
    except ZeromeanError as error:
        return f"{failing}: {error.fact}", error.remedy
    return None


def perform(requirements: Requirements, call: bytes) -> bytes:
    """Does a bundle of tasks. An error travels as an answer, so that Dask logs nothing of the user's data."""
    worker = importlib.import_module("distributed").get_worker()
    with _changed:
        run = _runs.setdefault(requirements.run, _Run())
        run.busy += 1
    cancel.obey(run.stop)
    try:
        cancel.checkpoint()
        if run.checked != requirements and (reason := mismatch(requirements)):
            raise refusal(worker.address, worker.name, *reason)
        run.checked = requirements
        try:
            work, tasks = pickle.loads(call)
        except Exception as error:
            raise refusal(
                worker.address, worker.name, f"cannot load a stage: {in_plugin(error) or error}", ""
            ) from None
        with memory.within(worker.memory_manager.memory_limit, worker.local_directory):
            return dumps([guarded(work, task) for task in tasks])
    except Exception as error:
        if not isinstance(error, ZeromeanError | OSError):
            error.add_note(storage.redacted("On the worker:\n" + "".join(traceback.format_tb(error.__traceback__))))
        return dumps(error)
    finally:
        cancel.obey(threading.Event())  # the thread is Dask's, and goes on to other work
        with _changed:
            run.busy -= 1
            _changed.notify_all()


def halt(name: str) -> None:
    """Ends a run's tasks at their next read or write. Any that start later do nothing."""
    with _changed:
        run = _runs.setdefault(name, _Run())
        run.stop.set()
        run.checked = None
        _changed.wait_for(lambda: not run.busy, HALT_TIMEOUT)
    downloads.forget()
