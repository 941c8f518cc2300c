import re
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from zeromean.core.stage import Stage, about


class Write(Stage, frozen=True, kw_only=True):
    """Write the build: a folder of shards for each split, and the fitted parameters."""

    path_options = ("path",)

    path: Annotated[str, about("The build's folder or URL.")]
    format: Annotated[Literal["parquet", "npz"], about("The file format of the shards.")] = "parquet"
    dtype: Annotated[Literal["float16", "float32", "float64"], about("The type of scaled values.")] = "float32"
    scale: Annotated[
        Literal["on-write", "on-read"],
        about("`on-read` stores the resized pixels unscaled, in less space, and `Dataset` scales them as it reads."),
    ] = "on-write"
    layout: Annotated[Literal["chw", "hwc"], about("The axis order of images: `chw` as PyTorch, or `hwc`.")] = "chw"
    shard_size: Annotated[
        Annotated[int, Meta(ge=1)] | str | None,
        about("Rows in a shard, or its uncompressed size, such as `500MB`. By default chosen from the data."),
    ] = None
    compression: Annotated[
        Literal["none", "snappy", "zstd", "lz4", "gzip", "deflate"] | None,
        about("npz takes `deflate`. By default only Parquet's text is compressed."),
    ] = None
    fill: Annotated[float, about("The value written for padding and nodata pixels. It is not scaled.")] = 0.0
    mask_fill: Annotated[
        int | None, about("The value for padding in a mask. By default its type's maximum, unless that is a class.")
    ] = None

    def __post_init__(self) -> None:
        self.shard_bytes()
        if self.format == "npz" and self.compression in ("snappy", "zstd", "lz4"):
            raise ValueError(f"npz has no {self.compression}. Use `compression: deflate`, or `format: parquet`.")
        if abs(self.fill) > float(np.finfo(self.dtype).max):
            raise ValueError(f"`fill: {self.fill:g}` does not fit in {self.dtype}. Choose a smaller one.")

    def shard_bytes(self) -> int | None:
        if not isinstance(self.shard_size, str):
            return None
        size = re.fullmatch(r"(\d+\.?\d*) ?([KMGT])(I?)B?", self.shard_size.upper())
        if not size:
            raise ValueError(f"`shard-size` is {self.shard_size!r}. Give a number of rows, or a size such as 500MB.")
        number, prefix, is_binary = size.groups()
        return int(float(number) * (1024 if is_binary else 1000) ** ("KMGT".index(prefix) + 1))

    def formula(self) -> str:
        return f"{self.format}, scaled values as {self.dtype}"
