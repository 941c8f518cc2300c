"""Content hashes, and stable pseudo-random numbers from ids."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

ALGORITHM = "xxh3-128"
#: An input table larger than this is hashed block by block, so that all cores can share the work.
BLOCK = 8 << 20

digest = xxhash.xxh3_128_hexdigest
Hasher = xxhash.xxh3_128


def digest_of(*plain_data: Any) -> str:
    """The hash of any values that MessagePack can encode."""
    try:
        return digest(msgspec.msgpack.encode(plain_data))
    except UnicodeEncodeError:  # a path that is not valid UTF-8
        return digest(ascii(plain_data).encode())


def digest_of_blocks(blocks: list[str]) -> str:
    """A file's hash, from the hashes of its blocks."""
    return blocks[0] if len(blocks) == 1 else digest("".join(blocks).encode())


def split_digests(digests: bytes) -> list[str]:
    """Splits concatenated 16-byte hashes into hexadecimal strings."""
    return digests.hex(" ", 16).split()


def text_keys(texts: Iterable[str]) -> NDArray[np.uint64]:
    """A 64-bit hash of each text."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, texts)), np.uint64)


def mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finalizer (Steele, Lea and Flood, 2014): every bit of a key affects every bit of the result."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def stable_order(keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """A stable argsort, by way of NumPy's vectorized one, which is several times as fast but may swap equal keys."""
    order = np.argsort(keys)
    in_order = keys[order]
    is_tied = in_order[1:] == in_order[:-1]
    if is_tied.any():  # sort again, by rank and then by original position
        ranks = np.append(0, np.cumsum(~is_tied))
        order = np.sort(ranks * len(keys) + order) % len(keys)
    return order
