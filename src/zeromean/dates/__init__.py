"""Dates as people write them: inferring their format, parsing them, and extracting their parts."""

from zeromean.dates.formats import check_format
from zeromean.dates.inference import DateEvidence
from zeromean.dates.reading import read_dates
from zeromean.dates.times import Times, check_zone

__all__ = ["DateEvidence", "Times", "check_format", "check_zone", "read_dates"]
