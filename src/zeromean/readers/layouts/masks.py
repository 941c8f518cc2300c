"""Finds the pictures that are parts of other samples: masks, and the second picture of a pair.

A few pictures of each suspect role are looked at. Each role that looks like a mask is a candidate reading.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, compress, filterfalse, product

from zeromean.core.errors import listed
from zeromean.core.source import Context
from zeromean.core.wording import counted
from zeromean.readers.images.pairing import parts_of
from zeromean.readers.layouts import Options, Reading, appearance, question, skipping
from zeromean.readers.layouts.boxes import annotations_in, box_readings
from zeromean.readers.layouts.globs import pattern_of, shared_start
from zeromean.readers.layouts.pictures import Companions, Pictures, companions_in
from zeromean.readers.layouts.roles import marks_of, probe
from zeromean.readers.layouts.words import PREDICTIONS, speaks_of_masks, split_of_path, words_in
from zeromean.readers.listing import Listing
from zeromean.readers.patterns import FieldMatcher
from zeromean.routing.load import Load


def find_masks(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """None if each picture is a sample of its own."""
    samples = probe(listings[0].names)
    masks, seconds = _judged(samples, listings[0], context) if samples else ([], [])
    if not masks and not seconds:
        _check_no_nameless_masks(listings, context)
        return None
    files = {mark: dict[str, str | None]() for mark in masks + seconds}
    for listing, mark in product(listings, files):
        files[mark] |= companions_in(listing, (name for name in listing.names if mark in marks_of(name)))
    # The images of a row: all but the masks, or also without the second pictures.
    pictures = Pictures(listings, context.one_split, {path for mark in masks for path in files[mark]})
    firsts = Pictures(listings, context.one_split, set[str]().union(*files.values())) if seconds else pictures
    candidates, fallbacks, second_files = list[Reading](), list[Reading](), [files[mark] for mark in seconds]
    for mark in filterfalse(_is_prediction, masks):
        candidates += _readings(pictures, files[mark], [])
        if seconds:  # three folders that number alike may also be classes, so the name must speak too
            (candidates if speaks_of_masks(mark) else fallbacks).extend(_readings(firsts, files[mark], second_files))
    if not masks:
        fallbacks += _readings(firsts, {}, second_files)
        for mark in filter(speaks_of_masks, seconds):
            fallbacks += _readings(firsts, files[mark], [])
    elif not candidates and (pair := appearance.photo_beside_mask(listings[0], context.engine)):
        fallbacks += _named_like(*pair, listings)
    without_masks = list(_readings(firsts, {}, []))
    if not (candidates and any(map(speaks_of_masks, masks))):
        without_masks.append(_each_a_row(listings))
    examples = listed(dict.fromkeys(samples[mark][0] for mark in masks or seconds), 2)
    doubt = "look like masks, but no reading takes all files" if masks else "may be parts of their namesakes"
    fact = f"pictures such as {examples} {doubt}."
    return pictures.choose(fact, candidates, chain(fallbacks, _with_boxes(listings, firsts), without_masks))


def _check_no_nameless_masks(listings: list[Listing], context: Context) -> None:
    """Where no part of a name tells a role, as with 7.png and 7_1.png, the looks of neighbours still may."""
    if pair := appearance.photo_beside_mask(listings[0], context.engine):
        fact = "{1!r} looks like a mask of {0!r}, but the names do not say so.".format(*pair)
        raise question(listings[0].shown, fact, [*_named_like(*pair, listings), _each_a_row(listings)])


def _named_like(photo: str, mask: str, listings: list[Listing]) -> Iterator[Reading]:
    """The pairs in their folder whose names end as these two do."""
    shared = shared_start([photo, mask]).rstrip("-_. ")
    if not shared.rpartition("/")[2]:
        return
    start = listings[0].path_of(shared).rpartition("/")[0]
    path, masks = (f"{start}/{{name}}{name.removeprefix(shared)}" for name in (photo, mask))
    image_pattern, mask_pattern = FieldMatcher(path), FieldMatcher(masks)
    files = [listing.path_of(name) for listing in listings for name in listing.names]
    images, mask_of = [], {}
    for file in files:
        if fields := mask_pattern.fields_of(file):  # first, since {name}.png takes 7_1.png too
            mask_of[fields] = file
        elif fields := image_pattern.fields_of(file):
            images.append((file, fields))
    rows = [(image, mask_of[fields]) for image, fields in images if fields in mask_of]
    if rows:
        options = {"path": path, "masks": masks} | skipping(len(images) - len(rows), len(images))
        left_out = sorted(set(files).difference(*rows))
        yield Reading(f"{counted(len(rows), 'row')} such as {listed(rows[0])}", options, left_out)


def _with_boxes(listings: list[Listing], pictures: Pictures) -> Iterator[Reading]:
    """A path that leaves out the masks leaves out the annotations beside them too, so these readings name them."""
    yield from chain(*box_readings(annotations_in(listings), pictures) or ())


def _judged(samples: dict[str, list[str]], listing: Listing, context: Context) -> tuple[list[str], list[str]]:
    """The marks of masks, and those of what may be second pictures."""

    @cache
    def look_at(*names: str) -> list[appearance.Look]:
        return appearance.look_at(listing.tree, names, context.engine, len(listing.names))

    def overlaps(mark: str, other: str) -> bool:
        return any(other in marks_of(name) for name in samples[mark])

    marks, looks = list(samples), {mark: look_at(*names) for mark, names in samples.items()}
    image = marks[appearance.the_image(marks, list(looks.values()))]
    flat = compress(marks, appearance.which_are_masks(marks, list(looks.values())))
    # The folder of a class holds both masks and images.
    masks = [mark for mark in flat if all(look.is_flat for look in looks[mark]) or not overlaps(mark, image)]
    masks += [mark for mark in marks if masks and mark not in masks and _is_prediction(mark)]
    images: list[str] = []
    for mark in sorted(marks, key=speaks_of_masks):
        if not any(overlaps(mark, other) or overlaps(other, mark) for other in masks + images):
            images.append(mark)

    def may_be_second(mark: str) -> bool:
        """Classes may number their files alike. But they share no other names, and do not show the same things."""
        ours, theirs = ([parts_of(name) for name in samples[role]] for role in (mark, images[0]))
        # Letters with no separator after them, as in ab1.png and cd1.png, are a part of the name and tell no role.
        if [core for _, core, _ in ours] != [core for _, core, _ in theirs] or re.fullmatch(r"[A-Za-z]+\*", mark):
            return False
        are_numbered = ours[0][0] != theirs[0][0] or all(re.fullmatch(r"\D*\d+\)?|.", core) for _, core, _ in ours)
        is_told = speaks_of_masks(mark) or not are_numbered or appearance.show_the_same(looks[images[0]], looks[mark])
        return bool(masks) or (len(ours) > 1 and is_told)

    return masks, list(filter(may_be_second, images[1:]))


def _is_prediction(mark: str) -> bool:
    """A model's output is neither an image nor a mask."""
    return not PREDICTIONS.isdisjoint(words_in(mark))


def _readings(pictures: Pictures, masks: Companions, seconds: Sequence[Companions]) -> Iterator[Reading]:
    """Yields the reading with these files in each row, if options can say it."""
    pairs = [pictures.pair(files, are_parts=True) for files in [*seconds, *filter(None, [masks])]]
    path, images = pictures.narrowed(pairs[0] if pairs else (), masks)
    if seconds:
        path = _as_patterns(pictures, pairs[: len(seconds)])
    globs = pictures.globs_of(pairs[-1], masks, pictures.all) if masks else {}
    if path is None or (masks and not globs) or not all(pairs):
        return
    # A split has all parts or none, as a competition's test set has no masks.
    rows = []
    for paths in pictures.by_split.values():
        present = [found for found in pairs if not found.keys().isdisjoint(paths)]
        complete = [image for image in paths if image in images and all(image in found for found in present)]
        rows += [[image, *(found[image] for found in present)] for image in complete]
    bad = len(images) - len(rows) + (len(masks) - len(pairs[-1]) if masks else 0)
    options = path | ({"masks": pictures.one_or_each(globs)} if globs else {}) | skipping(bad, bad + len(rows))
    if rows:
        example = max(rows, key=len)
        gives = f"{counted(len(rows), 'row')} such as {listed(example)}"
        yield Reading(gives, options, pictures.other_than(set().union(*rows)))


def _as_patterns(pictures: Pictures, pairs: list[dict[str, str]]) -> Options | None:
    """`path` as a pattern, and `files` that name the other pictures of a row by its fields."""
    paths, files = {}, {f"image{number}": dict[str, str]() for number in range(2, len(pairs) + 2)}
    for split, members in pictures.by_key.items():
        paired = [image for image in members if all(image in found for found in pairs)]
        if not paired:
            return None
        paths[split], fields = pattern_of(paired)
        for patterns, found in zip(files.values(), pairs, strict=True):
            patterns[split], other_fields = pattern_of([found[image] for image in paired])
            if other_fields != fields or None in fields:
                return None
    options = {
        column: by_split if len(set(by_split.values())) > 1 else min(by_split.values())
        for column, by_split in files.items()
    }
    return {"path": pictures.as_path(paths), "files": options}


def _each_a_row(listings: list[Listing]) -> Reading:
    """The folders are classes, where each picture lies in one."""
    paths = {}
    for listing in listings:
        has_classes = all(folder and not split_of_path(folder) for folder, _ in listing.folders)
        paths[listing.split] = listing.start + ("/{label}/*" if has_classes else "/**/{name}")
    count = sum(len(listing.names) for listing in listings)
    return Reading(f"each of the {count:,} pictures as a row", {"path": paths.get(None) or paths})
