"""S3 through s3fs, set up for many small requests and for listings of millions."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any
from xml.etree import ElementTree

import fsspec
import s3fs

from zeromean.core.errors import ZeromeanError
from zeromean.system import cancel
from zeromean.system.remote import Remote, concurrently


class FileSystem(s3fs.S3FileSystem):  # type: ignore[misc]
    retries = 1  # `with_retries` does the retrying; the libraries' own would multiply with it

    async def get_s3(self, bucket: str | None = None) -> Any:
        client = await super().get_s3(bucket)
        client.meta.events.register("before-parse.s3.ListObjectsV2", _keep_only_keys, "zeromean")
        return client


def _keep_only_keys(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **others: object) -> None:
    """Takes the objects out of a page before botocore parses it. Their dates and sizes are most of a listing's cost."""
    with suppress(ElementTree.ParseError):  # botocore says what is wrong
        page = ElementTree.fromstring(response_dict["body"])
        namespace = page.tag[: page.tag.find("}") + 1]
        if objects := page.findall(f"{namespace}Contents"):
            customized_response_dict["Contents"] = [{"Key": item.findtext(f"{namespace}Key")} for item in objects]
            page[:] = [item for item in page if item.tag != f"{namespace}Contents"]
            response_dict["body"] = ElementTree.tostring(page)


class S3(Remote):
    def _file_system(self, location: str, **options: Any) -> Any:
        bucket = location.split("/")[2]
        if re.search("[:@]", bucket) and not bucket.startswith("arn:"):
            # It is not shown: a secret key may hold slashes, so no rule can tell where it ends.
            raise ZeromeanError(
                "an s3:// URL takes no credentials and no host.",
                "Write s3://BUCKET/PATH, and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and,\n"
                "  for a store other than Amazon's, AWS_ENDPOINT_URL.",
            )
        user_config = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 64} | user_config
        # With more concurrency, s3fs would ask for each object's size before it reads it.
        return FileSystem(use_listings_cache=False, max_concurrency=1, config_kwargs=config)

    def walk(self, root: str, enter: Callable[[str], bool] = lambda name: True) -> list[str]:
        @cache
        def is_entered(folder: str) -> bool:
            return not folder or (is_entered(folder.rpartition("/")[0]) and enter(folder))

        names, folders = self._list(root, "")
        for found, _ in concurrently(lambda folder: self._list(root, f"{folder}/"), filter(is_entered, folders)):
            names += found
        # Some tools mark a folder with an empty object whose name ends in a slash.
        return sorted(name for name in names if name and name[-1] != "/" and is_entered(name.rpartition("/")[0]))

    def _list(self, root: str, prefix: str) -> tuple[list[str], list[str]]:
        """All files below a prefix, or with none, the files and folders in `root`. Each page is retried alone."""
        names, folders, request = list[str](), list[str](), {"Delimiter": "" if prefix else "/"}
        while True:
            cancel.checkpoint()
            key, page = self._request(f"{root}/{prefix}".rstrip("/"), partial(_page, **request))
            names += [prefix + entry["Key"].removeprefix(key) for entry in page.get("Contents", ())]
            folders += [entry["Prefix"].removeprefix(key)[:-1] for entry in page.get("CommonPrefixes", ())]
            if not page.get("IsTruncated"):
                return names, list(filter(None, folders))
            request["ContinuationToken"] = page["NextContinuationToken"]


def _page(fs: Any, folder: str, **request: str) -> tuple[str, Any]:
    """The folder's key, and up to 1,000 of its entries."""
    bucket, key, _ = fs.split_path(f"{folder}/")
    return key, fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, **request, **fs.req_kw)
