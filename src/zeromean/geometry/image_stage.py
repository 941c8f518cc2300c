"""Runs an `ImageStage`, and checks what the runner relies on in its results."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from zeromean.core.errors import ZeromeanError
from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage
from zeromean.geometry.sample import Sample

_KEEP_IN_STEP = "Make the result with `picture._replace(image=...)`, `picture.moved` or `picture.window`."


@dataclass(frozen=True)
class PictureLink:
    stage: ImageStage
    place: str
    #: Each image, with the name of its mask if it has one.
    masks: dict[str, str | None]

    def __call__(self, sample: Sample) -> Iterator[Sample]:
        images = [name for name in self.masks if name in sample.values]
        places = Counter[str]()
        for pictures in zip_longest(*(self._results(self._picture(sample, name)) for name in images)):
            if any(picture is None for picture in pictures):
                raise ZeromeanError("makes more pictures of one image of a row than of another.", place=self.place)
            place = pictures[0].place
            place = place if place.startswith(sample.place) else sample.place + place
            places[place] += 1
            # Each picture needs an id of its own.
            result = Sample(dict(sample.values), dict(sample.valid), place + f"#{places[place]}" * (places[place] > 1))
            for name, picture in zip(images, pictures, strict=True):
                _put(result, name, picture.image, picture.valid)
                if (mask := self.masks[name]) and picture.mask is not None:
                    _put(result, mask, picture.mask, picture.mask_valid)
            yield result

    def _picture(self, sample: Sample, image: str) -> Picture:
        values, valid, mask = sample.values, sample.valid, self.masks[image] or ""
        return Picture(values[image], valid.get(image), values.get(mask), valid.get(mask), sample.place)

    def _results(self, picture: Picture) -> Iterator[Picture]:
        """As a generator, it also keeps a StopIteration in a plug-in from ending the pictures in silence."""
        made = self.stage.apply(picture)
        for result in made if isinstance(made, Iterable) else [made]:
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
