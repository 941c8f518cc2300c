"""Brings a params.json of format 1 to format 2, in memory. The file is never changed.

Format 2 says what a mask is and which image it follows, and its seal covers the options and the columns too.
"""

import msgspec

from zeromean.core.hashing import digest
from zeromean.core.schema import Schema
from zeromean.record.params import ParamsFile

#: The options that shape values. The seal of format 1 did not cover them, so a file that lacks one is damaged, and no
#: default may stand in for it.
_REQUIRED_OPTIONS = {
    "load": "color background depth frame bands nodata missing decimal thousands",
    "resize": "shorter size filter exact",
    "tile": "size stride edge",
    "to-unit-range": "from columns",
    "impute": "with indicator columns",
    "clip": "quantiles to columns",
    "log1p": "columns",
    "fit-stats": "ddof per columns",
    "normalize": "method range norm mean std preset per columns",
    "encode": "as max-categories same-as columns",
    "stack": "into columns",
    "write": "dtype layout fill mask-fill",
}


def from_format_1(old: ParamsFile) -> ParamsFile:
    """A damaged file gets no seal. `Transform.load` then refuses it, while `Dataset` still reads the build."""
    is_intact = old.seal == digest(msgspec.json.encode([stage.fitted for stage in old.stages], order="sorted"))
    # `stack` took no booleans.
    booleans = [name for name, column in old.written.items() if column.dtype == "bool" and column.role == "feature"]
    for stage in old.stages:
        is_intact &= stage.options.keys() >= set(_REQUIRED_OPTIONS.get(stage.stage, "").split())
        if stage.stage == "stack" and booleans:
            stage.options["except"] = booleans
    new = ParamsFile(2, old.stages, _columns(old.loaded), _columns(old.written), old.train_rows, "")
    return new.sealed() if is_intact else new


def _columns(schema: Schema) -> Schema:
    """The only column on a grid that held no numbers was the mask of `image`."""
    return {
        name: column.but(kind="labels", follows="image") if column.on_grid and column.kind == "other" else column
        for name, column in schema.items()
    }
