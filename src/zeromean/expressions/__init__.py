"""The small language of `derive` and `filter`. It reads like Python, and is never run as code."""

from zeromean.expressions.expression import Expression
from zeromean.expressions.images import MEASURES, measure_image

__all__ = ["MEASURES", "Expression", "measure_image"]
