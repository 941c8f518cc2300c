"""Runs an `ImageStage`, and checks that its results keep the image, the mask and their validity in step."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest

import numpy as np
from msgspec import Struct

from zeromean.core.errors import ZeromeanError
from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage
from zeromean.geometry.sample import Sample

_KEEP_IN_STEP = "Make the result with `picture._replace(image=...)`, `picture.moved` or `picture.window`."


class PictureLink(Struct, frozen=True):
    """An `ImageStage` as a link of a `Chain`."""

    stage: ImageStage
    #: The stage's place in the pipeline, for errors.
    place: str
    #: Each image, with the name of its mask if it has one.
    masks: dict[str, str | None]

    def __call__(self, sample: Sample) -> Iterator[Sample]:
        images = [name for name in self.masks if name in sample.values]
        places = Counter[str]()
        for pictures in zip_longest(*(self._results(self._picture(sample, name)) for name in images)):
            if any(picture is None for picture in pictures):
                fact = "makes different numbers of pictures from the images of one row."
                raise ZeromeanError(fact, "Make the same number from each.", place=self.place)
            place = pictures[0].place
            if not place.startswith(sample.place):
                place = sample.place + place
            places[place] += 1
            if places[place] > 1:  # each picture needs its own id
                place += f"#{places[place]}"
            result = Sample(dict(sample.values), dict(sample.valid), place)
            for name, picture in zip(images, pictures, strict=True):
                _put(result, name, picture.image, picture.valid)
                mask = self.masks[name]
                if mask and picture.mask is not None:
                    _put(result, mask, picture.mask, picture.mask_valid)
            yield result

    def _picture(self, sample: Sample, image: str) -> Picture:
        values, valid, mask = sample.values, sample.valid, self.masks[image] or ""
        return Picture(values[image], valid.get(image), values.get(mask), valid.get(mask), sample.place)

    def _results(self, picture: Picture) -> Iterator[Picture]:
        """The stage's results, checked. Being a generator, it turns a plug-in's StopIteration into an error."""
        results = self.stage.apply(picture)
        if not isinstance(results, Iterable):
            results = [results]
        for result in results:
            if not (isinstance(result, Picture) and np.ndim(result.image) == 3):
                fact = "its `apply` must yield each Picture, with an image of (height, width, channels)."
                raise ZeromeanError(fact, place=self.place)
            if picture.mask is not None and np.shape(result.mask)[:2] != result.size:  # type: ignore[arg-type]
                raise ZeromeanError("loses the mask, or leaves it at another size.", _KEEP_IN_STEP, place=self.place)
            has_validity = picture.valid is not None or result.valid is not None
            if has_validity and np.shape(result.valid) != result.image.shape:  # type: ignore[arg-type]
                raise ZeromeanError("loses track of which pixels are valid.", _KEEP_IN_STEP, place=self.place)
            yield result


def _put(sample: Sample, name: str, values: np.ndarray, valid: np.ndarray | None) -> None:
    sample.values[name] = values
    sample.valid.pop(name, None)
    if valid is not None:
        sample.valid[name] = valid
