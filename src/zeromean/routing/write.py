import re
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from zeromean.core.stage import Stage, about


class Write(Stage, frozen=True, kw_only=True):
    """Write the build folder."""

    path_options = ("path",)

    path: Annotated[str, about("The build's folder or URL.")]
    format: Annotated[Literal["parquet", "npz"], about("The format of the parts.")] = "parquet"
    dtype: Annotated[Literal["float16", "float32", "float64"], about("The type of scaled values.")] = "float32"
    scale: Annotated[
        Literal["on-write", "on-read"],
        about("`on-read` stores pixels as they are after the geometry, and `Dataset` scales them."),
    ] = "on-write"
    layout: Annotated[Literal["chw", "hwc"], about("Images have their channels first or last.")] = "chw"
    shard_size: Annotated[
        Annotated[int, Meta(ge=1)] | str | None,
        about("Rows in a part, or a size before compression such as `500MB`. By default it follows the data."),
    ] = None
    compression: Annotated[
        Literal["none", "snappy", "zstd", "lz4", "gzip", "deflate"] | None,
        about("npz takes `deflate`. By default only Parquet's text is compressed."),
    ] = None
    fill: Annotated[float, about("Padding and nodata are written as this, after scaling.")] = 0.0
    mask_fill: Annotated[
        int | None, about("Padding in a mask. By default the type's maximum, unless that is a class.")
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
        if not (size := re.fullmatch(r"(\d+\.?\d*) ?([KMGT])(I?)B?", self.shard_size.upper())):
            raise ValueError(f"`shard-size` is {self.shard_size!r}. Give a number of rows, or a size such as 500MB.")
        return int(float(size[1]) * (1024 if size[3] else 1000) ** ("KMGT".index(size[2]) + 1))

    def formula(self) -> str:
        return f"{self.format}, scaled values as {self.dtype}"
