"""The small language of `derive` and `filter`. It reads like Python, and is never run as code."""

from zeromean.expressions.expression import Expression
from zeromean.expressions.images import measure_image

__all__ = ["Expression", "measure_image"]
