"""Runs geometry stages and the decoder on single pictures, as a build does."""

from zeromean.core.errors import BadInput
from zeromean.core.picture import Picture
from zeromean.core.schema import mask_of, pixels
from zeromean.geometry.chain import Chain
from zeromean.geometry.sample import Sample
from zeromean.plan.planner import plan
from zeromean.readers.decoding.row_decoder import RowDecoder
from zeromean.readers.images.raster import SizeGuard
from zeromean.routing.load import Load
from zeromean.routing.pipeline import Entry, Pipeline

IMAGE = {"image": pixels("uint8", (None, None, None))}
MASKED = IMAGE | {"mask": mask_of("image")}


def chain_of(*stages):
    return Chain(
        plan(Pipeline(tuple(Entry(stage.word(), stage, "test") for stage in stages)), MASKED, None, False).early
    )


def _picture(sample):
    values, valid = sample.values, sample.valid
    return Picture(values["image"], valid.get("image"), values.get("mask"), valid.get("mask"), sample.place)


def pictures_after(stages, image, valid=None, mask=None):
    values = {"image": image} | ({} if mask is None else {"mask": mask})
    return [_picture(sample) for sample in chain_of(*stages)(Sample(values, {} if valid is None else {"image": valid}))]


def decoded(data, mask=None, **options):
    load, contents = Load(path="", **options), {"image": data} | ({} if mask is None else {"mask": mask})
    try:
        [sample] = RowDecoder(load, MASKED, Chain()).samples(contents, SizeGuard(load.max_pixels))
    except BadInput as error:
        error.place = ""  # the column, which a build replaces with the file's name
        raise
    return _picture(sample)
