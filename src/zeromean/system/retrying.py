"""Retries a store's transient failures with exponential backoff, and turns the others into plain errors.

fsspec retries nothing. s3fs and botocore count attempts rather than seconds, and cannot be stopped in between.
"""

import errno
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from zeromean.core.errors import ZeromeanError
from zeromean.system import storage
from zeromean.system.cancel import checkpoint

Answer = TypeVar("Answer")

#: Seconds for which a request is tried again. A store that has never answered is more likely misnamed than down.
PATIENCE, FIRST_PATIENCE = 60.0, 5.0
_answering: set[str] = set()

#: By name, so that no store's library has to be imported.
_TRANSIENT_TYPES = {
    *("ConnectionError", "TimeoutError", "gaierror", "IncompleteRead"),
    *("HTTPClientError", "IncompleteReadError", "ResponseParserError"),  # botocore
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("EOFError", "error_temp", "NoValidConnectionsError", "SSHException"),  # ftplib and paramiko
}
#: S3's codes for throttling and for a request that was damaged in transit, whatever their HTTP status.
_TRANSIENT_CODES = {
    *("SlowDown", "Throttling", "RequestLimitExceeded", "BandwidthLimitExceeded", "RequestTimeout", "InternalError"),
    *("OperationAborted", "PriorRequestNotComplete", "BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch"),
}
_CREDENTIALS = (
    "Check the credentials in the environment or the profile, on every machine.\n"
    "  For a public S3 bucket, set FSSPEC_S3_ANON=true."
)


class StoreError(ZeromeanError):
    """Trouble with a store. It is not an OSError, so that nothing takes it for the fault of one file."""


class Refused(StoreError):
    """The credentials are missing or not accepted."""


class PastTheEnd(StoreError):
    """A read began after a file's last byte."""


def with_retries(location: str, request: Callable[[], Answer], reaches_store: bool = True) -> Answer:
    """The answer to a request that is safe to repeat. Raises FileNotFoundError or a StoreError."""
    store, deadline, pause = "/".join(location.split("/")[:3]), None, 0.1
    while True:
        try:
            answer = request()
        except Exception as error:
            if not _is_transient(error):
                raise _explained(location, error) from None
            deadline = deadline or time.monotonic() + (PATIENCE if store in _answering else FIRST_PATIENCE)
            if time.monotonic() >= deadline:
                _answering.discard(store)  # so that the clean-up does not wait as long again
                raise StoreError(
                    f"the store does not answer ({_reason(error)}).",
                    "Check its address and the network, and run again.",
                    place=storage.shown(location),
                ) from None
        else:
            if reaches_store:
                _answering.add(store)
            return answer
        checkpoint()
        time.sleep(pause * random.uniform(0.5, 1))  # workers that failed together must not return together
        pause = min(2 * pause, 2)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _types(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}


def _response(error: BaseException) -> tuple[int, str]:
    """The HTTP status and S3's code for it, as far as there are any."""
    for cause in _causes(error):
        if isinstance(response := getattr(cause, "response", None), dict):
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), response["Error"].get("Code", "")
        if isinstance(status := getattr(cause, "status", None) or getattr(cause, "code", None), int):
            return status, ""
    return 0, ""


def _is_transient(error: Exception) -> bool:
    if "AuthenticationException" in _types(error):  # an SSHException, but another try may lock the account
        return False
    status, code = _response(error)
    return (
        status in (408, 429, 500, 502, 503, 504) or code in _TRANSIENT_CODES or bool(_types(error) & _TRANSIENT_TYPES)
    )


def _explained(location: str, error: Exception) -> Exception:
    place, types = storage.shown(location), _types(error)
    status, code = _response(error)
    if code == "NoSuchBucket":
        return StoreError("there is no such bucket.", "Create it, or check its name and the endpoint.", place=place)
    if status in (401, 403) or types & {"PermissionError", "AuthenticationException"}:
        if location.startswith(("http://", "https://", "ftp://", "sftp://", "ssh://")):
            return Refused("the server refuses access.", "Check the address, and its token or password.", place=place)
        return Refused("the store refuses access.", _CREDENTIALS, place=place)
    if any("Credential" in name or name == "ProfileNotFound" for name in types):
        return Refused("no credentials were found.", _CREDENTIALS, place=place)
    if status == 416:
        return PastTheEnd("is shorter than it was.", "Run again when nothing is writing to it.", place=place)
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), place)
    return StoreError(f"the request failed ({_reason(error)}).", "Check the URL and the store's settings.", place=place)


def _reason(error: BaseException) -> str:
    """The library's own words, which may quote a URL or a header."""
    *_, first = _causes(error)
    text = str(first if isinstance(error, FileNotFoundError) else error) or type(error).__name__
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("KEY|SECRET|TOKEN|PASSWORD", name):
            text = text.replace(value.strip(), "...")
    return storage.redacted(text).partition("\n")[0].rstrip(".")
