"""s3fs, set up for many small requests and for listings of millions."""

import re
from html import unescape
from typing import Any

import fsspec
import s3fs

from zeromean.core.errors import ZeromeanError

_KEY = re.compile("<Key>([^<]*)</Key>")


class S3(s3fs.S3FileSystem):  # type: ignore[misc]
    retries = 1  # `patiently` does the retrying; the libraries' own would multiply with it

    @classmethod
    def serving(cls, location: str) -> "S3":
        bucket = location.split("/")[2]
        if re.search("[:@]", bucket) and not bucket.startswith("arn:"):
            # It is not shown: a secret key may hold slashes, so no rule can tell where it ends.
            raise ZeromeanError(
                "an s3:// URL takes no credentials and no host. Write s3://BUCKET/PATH, and set\n"
                "  AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, for a store other than Amazon's, AWS_ENDPOINT_URL."
            )
        users = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 64} | users
        # With more concurrency, s3fs would ask for each object's size before it reads it.
        return cls(use_listings_cache=False, max_concurrency=1, config_kwargs=config)

    async def get_s3(self, bucket: str | None = None) -> Any:
        client = await super().get_s3(bucket)
        client.meta.events.register("before-parse.s3.ListObjectsV2", _take_names, "zeromean")
        return client

    def page(self, folder: str, shallow: bool, token: str | None) -> tuple[list[str], list[str], str | None]:
        """Up to 1,000 names of files and, if `shallow`, of folders, and the token for the next page."""
        bucket, key, _ = self.split_path(f"{folder}/")
        request = {"Bucket": bucket, "Prefix": key, "Delimiter": "/" if shallow else "", **self.req_kw}
        answer = self.call_s3("list_objects_v2", **request, **({"ContinuationToken": token} if token else {}))
        return (
            [each["Key"][len(key) :] for each in answer.get("Contents", ())],
            [each["Prefix"][len(key) : -1] for each in answer.get("CommonPrefixes", ())],
            answer["NextContinuationToken"] if answer.get("IsTruncated") else None,
        )


def _take_names(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **others: object) -> None:
    """Takes the objects out of a page before botocore sees it. Parsing their details is most of a listing."""
    body = response_dict["body"]
    start, stop = body.find(b"<Contents>"), body.rfind(b"</Contents>") + len(b"</Contents>")
    if start >= 0 and b"<CommonPrefixes>" not in (objects := body[start:stop]):
        customized_response_dict["Contents"] = [{"Key": unescape(key)} for key in _KEY.findall(objects.decode())]
        response_dict["body"] = body[:start] + body[stop:]
