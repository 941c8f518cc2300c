"""The table of built-in stages. A new one needs its file and a line here."""

from zeromean.core.stage import Stage
from zeromean.routing.load import Load
from zeromean.routing.shuffle import Shuffle
from zeromean.routing.split import Split
from zeromean.routing.write import Write
from zeromean.stages.bin import Bin
from zeromean.stages.center_crop import CenterCrop
from zeromean.stages.clip import Clip
from zeromean.stages.dates import Dates
from zeromean.stages.derive import Derive
from zeromean.stages.drop import Drop
from zeromean.stages.encode import Encode
from zeromean.stages.filter import Filter
from zeromean.stages.fit_stats import FitStats
from zeromean.stages.impute import Impute
from zeromean.stages.log1p import Log1p
from zeromean.stages.normalize import Normalize
from zeromean.stages.pad import Pad
from zeromean.stages.pca import Pca
from zeromean.stages.power import Power
from zeromean.stages.quantile_transform import QuantileTransform
from zeromean.stages.resize import Resize
from zeromean.stages.stack import Stack
from zeromean.stages.tile import Tile
from zeromean.stages.to_unit_range import ToUnitRange

_ALL: tuple[type[Stage], ...] = (
    Load,
    Filter,
    Derive,
    Dates,
    Drop,
    Split,
    Resize,
    CenterCrop,
    Pad,
    Tile,
    ToUnitRange,
    Impute,
    Clip,
    Log1p,
    Power,
    QuantileTransform,
    Bin,
    FitStats,
    Normalize,
    Encode,
    Pca,
    Stack,
    Shuffle,
    Write,
)
STAGES = {stage.word(): stage for stage in _ALL}
