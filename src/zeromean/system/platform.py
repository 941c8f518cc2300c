"""Every call that differs between Linux, macOS and Windows."""

import ctypes
import errno
import os
import sys
import threading
from contextlib import suppress

#: Without O_NONBLOCK, opening a named pipe would wait for a writer. It has no effect on a file.
READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


def can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


def keep_freed_memory() -> None:
    """Has glibc reuse the memory of freed arrays. Mapping it anew for each costs a third of a run in page faults.

    Huge pages are turned off. NumPy and Arrow ask for them, and a virtual machine must often fetch each from its host.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold, no_huge_pages = -1, -3, 41  # from malloc.h and prctl.h
        libc.mallopt(trim_threshold, 96 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.prctl(no_huge_pages, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def return_freed_memory() -> None:
    """Returns freed memory to the system. Otherwise each forked worker would come to hold a copy of it."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()


def exchange(first: str, second: str) -> bool:
    """Swaps two folders in one step. Returns False where the system or the file system cannot."""
    if sys.platform == "win32":
        return False
    libc, names = ctypes.CDLL(None, use_errno=True), (os.fsencode(first), os.fsencode(second))
    here, swap = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE or macOS's RENAME_SWAP
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(here, names[0], here, names[1], swap)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(*names, swap)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), second)
    return not failed


def force_to_disk(path: str) -> None:
    """Returns when a file's content, or the names in a folder, would outlast a power cut."""
    is_windows = sys.platform == "win32"
    if is_windows and os.path.isdir(path):
        return
    try:
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):  # not every file system can
            raise


def drop_from_page_cache(path: str) -> None:
    """Frees the memory that caches a file, if there is one. The file stays as it is."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            descriptor = os.open(path, READ_FLAGS)
            try:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            finally:
                os.close(descriptor)


def holds_mount(folder: str) -> bool:
    """Whether anything is mounted at or below a folder. `os.path.ismount` misses a bind mount of the same disk."""
    import psutil

    inside = os.path.join(folder, "")
    return any(os.path.join(mount.mountpoint, "").startswith(inside) for mount in psutil.disk_partitions(all=True))
