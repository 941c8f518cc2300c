"""Mergeable digests of data, which is all that a stage can learn from."""

from zeromean.summaries.groups import By, Groups
from zeromean.summaries.histogram import Histogram
from zeromean.summaries.moments import Moments
from zeromean.summaries.quantiles import Quantiles
from zeromean.summaries.vocabulary import Vocabulary

__all__ = ["By", "Groups", "Histogram", "Moments", "Quantiles", "Vocabulary"]
