"""Finds the pictures that are parts of other samples: masks, and the second picture of a pair. See `questions.py`.

A few files are probed for namesakes, so a million plain files cost little. What differs between namesakes, such as the
folder `label` or the ending `_mask`, marks their kinds. Only then are all files sorted into kinds, and paired.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from zeromean.core.errors import listed
from zeromean.core.source import Context
from zeromean.core.wording import counted
from zeromean.readers.images import appearance
from zeromean.readers.images.appearance import MASK_WORDS, Look
from zeromean.readers.images.pairing import partners
from zeromean.readers.layout import arrange
from zeromean.readers.listing import Listing
from zeromean.readers.names import Names
from zeromean.readers.patterns import FieldMatcher, as_glob
from zeromean.readers.questions import Reading, question
from zeromean.readers.splits import besides_split, split_in, split_of_path
from zeromean.routing.load import FIELD

_WORDS = r"(?:[-_. ][A-Za-z]+\d?[A-Za-z]*)*"
#: A name's prefix, core and ending, as in `img_`, `007` and `_mask.png`.
_PARTS = re.compile(rf"([A-Za-z]+[-_.]?(?=\d)|)(.+?)({_WORDS}\.\w+|)", re.S)
#: With more namesakes than this, they are classes that number their files alike, unless a name speaks of masks.
_MOST_KINDS = 6


class _Kind(NamedTuple):
    #: What its files' paths have, and their namesakes' lack.
    marks: frozenset[str]
    samples: list[str]
    is_mask: bool = False

    def __str__(self) -> str:
        return self.samples[0]


class _Doubt(NamedTuple):
    fact: str
    readings: list[Reading]


def with_partners(listings: list[Listing], context: Context) -> Reading | None:
    """None if each picture is a sample of its own."""
    doubts = []
    for kinds in _probed_kinds(listings[0].names)[:3]:
        found = _paired(kinds, listings, context)
        if isinstance(found, _Doubt):
            doubts.append(found)
        elif found and not doubts:
            return found
    if not doubts:
        return None
    readings = {str(reading.options): reading for doubt in doubts for reading in doubt.readings}
    raise question(listings[0].shown, doubts[0].fact, [*readings.values(), _each_a_sample(listings)])


def _paired(kinds: list[_Kind], listings: list[Listing], context: Context) -> Reading | _Doubt | None:
    tree, rows = listings[0].tree, len(listings[0].names)
    looks = [appearance.look_at(tree, kind.samples, context.engine, rows) for kind in kinds]
    verdicts = appearance.which_are_masks([kind.marks for kind in kinds], looks)
    kinds = [kind._replace(is_mask=verdict) for kind, verdict in zip(kinds, verdicts, strict=True)]
    images, masks = [kind for kind in kinds if not kind.is_mask], [kind for kind in kinds if kind.is_mask]
    if not masks and not _may_be_pairs(kinds, looks):
        return None
    if len(images) == len(masks) > 1:  # classes that number their files alike, each with its masks
        images, masks = _merged(images, masks), _merged(masks, images)
    splits = _sorted_out(listings, images + masks, context)
    if len(images) == len(masks) == 1 and (reading := _by_name(splits)):
        return reading

    mask_places: Sequence[int | None] = range(len(images), len(images) + len(masks)) or [None]
    (first, is_whole), *others = (_by_pattern(splits, len(images), place) for place in mask_places)
    if len(masks) == 1 and is_whole and (len(images) == 1 or _is_named_mask(masks[0].marks)):
        return first
    # The images alone. Or where nothing looks like a mask, the second kind as one all the same.
    others.append(_by_pattern(splits, 1, None if masks else 1))
    what = "look like the masks" if masks else "may be a part"
    fact = f"pictures such as {listed(map(str, masks or images[1:]))} {what} of those such as {str(images[0])!r}"
    fact += ", but do not pair up with them one to one." if len(masks) == 1 and not is_whole else "."
    return _Doubt(fact, list(filter(None, [first, *(reading for reading, _ in others)])))


def _parts(name: str) -> tuple[str, str, str]:
    found = _PARTS.fullmatch(name.rpartition("/")[2])
    assert found
    return found[1], found[2], found[3]


def _marks(name: str) -> frozenset[str]:
    """Its folders without the words for splits, the words around its core, and its suffix."""
    folder, _, base = name.rpartition("/")
    prefix, core, ending = _parts(base)
    in_core = besides_split(core) if core.isalpha() else MASK_WORDS & besides_split(core)
    return _marks_around(folder, prefix, ending) | in_core


@lru_cache(1024)
def _marks_around(folder: str, prefix: str, ending: str) -> frozenset[str]:
    words, _, suffix = ending.rpartition(".")
    marks = {*besides_split(f"{folder} {prefix} {words}"), *re.findall(r"(?<=[a-z])\d", words), f".{suffix.lower()}"}
    return frozenset(marks | {f"{part}/" for part in folder.split("/") if part and not split_in(part)})


def _split_of(name: str) -> str | None:
    return split_of_path(name.rpartition("/")[0])


def _is_named_mask(marks: frozenset[str]) -> bool:
    return not MASK_WORDS.isdisjoint(marks)


def _search(names: Names, expression: bytes) -> Iterator[str]:
    """The names in which it is found. This is one scan of their bytes."""
    data = bytes(names)
    for found in re.finditer(expression, data):
        yield data[data.rfind(b"\0", 0, found.start()) + 1 : data.find(b"\0", found.start())].decode(
            errors="surrogatepass"
        )


def _namesakes(probe: str, names: Names) -> list[str]:
    """The files of its split that have its core, itself among them."""
    prefix, core, _ = _parts(probe)
    literal = re.escape(core.encode(errors="surrogatepass"))
    found = islice(_search(names, rb"%b(?<!\d%b)%b\.\w+\0" % (literal, literal, _WORDS.encode())), 4096)
    split = _split_of(probe)
    namesakes = [name for name in found if _parts(name)[1] == core and (not split or _split_of(name) in (split, None))]
    # Where ulm_1_left and ulm_1_mask belong together, bonn_1_left is another sample.
    alike = [name for name in namesakes if _parts(name)[0] == prefix or _is_named_mask(besides_split(_parts(name)[0]))]
    return alike if len(alike) > 1 else namesakes


def _probed_kinds(names: Names) -> list[list[_Kind]]:
    """The ways in which the probes' namesakes fall into kinds, the likeliest first. Each probe gives a sample."""
    if kinds := _kinds_in_each_folder(list(names[:24])):
        return [kinds]
    spread = appearance.spread(names, 64)
    named = [name for name in spread if _is_named_mask(_marks(name))]
    probes = dict.fromkeys([*appearance.spread(named, 3), *appearance.spread(names, appearance.LOOKS + 1)])
    rows = defaultdict[tuple[frozenset[str], ...], dict[str, list[str]]](dict)
    for probe in probes:
        namesakes = _namesakes(probe, names)
        if len(namesakes) > _MOST_KINDS and any(_is_named_mask(_marks(name)) for name in namesakes):
            namesakes = _nearest(probe, namesakes)
        marks = tuple(_differences(namesakes))
        if 1 < len(marks) == len(set(marks)) <= _MOST_KINDS:
            rows[marks][namesakes[0]] = namesakes
    ways = []
    for marks in sorted(rows, key=lambda marks: (not any(map(_is_named_mask, marks)), -len(rows[marks]), -len(marks))):
        samples = zip(*rows[marks].values(), strict=True)
        ways.append([_Kind(of_kind, list(column)) for of_kind, column in zip(marks, samples, strict=True)])
    # One chance meeting of names must not hide a folder of masks.
    is_sure = any(len(kinds[0].samples) > 1 or any(_is_named_mask(kind.marks) for kind in kinds) for kinds in ways)
    return ways if is_sure else list(filter(None, [*ways[:2], _unrelated_kinds(spread, named)]))


def _kinds_in_each_folder(names: list[str]) -> list[_Kind]:
    """Where each sample has a folder of its own, as with 1/scan.png and 1/mask.png."""
    by_base = defaultdict[str, list[str]](list)
    for name in names:
        by_base[name.rpartition("/")[2]].append(name)
    folders = min(map(len, by_base.values()))
    is_named = any(_is_named_mask(_marks(base)) for base in by_base)
    if len(by_base) < 2 or folders < 2 or not (is_named or folders > len(by_base)):
        return []
    if not all(re.fullmatch(r"[A-Za-z_-]{3,}\.\w+", base) for base in by_base):
        return []
    marks = _differences(list(by_base))
    return [_Kind(marks[place], alike[:folders]) for place, alike in enumerate(by_base.values())]


def _differences(namesakes: list[str]) -> list[frozenset[str]]:
    """What each has that not all have. The suffixes count only where nothing else differs."""
    marks = list(map(_marks, namesakes))
    words = [frozenset(mark for mark in of_one if mark[0] != ".") for of_one in marks]
    marks = words if len(set(words)) == len(words) else marks
    shared = frozenset.intersection(*marks) if marks else frozenset()
    return [of_one - shared for of_one in marks]


def _nearest(probe: str, namesakes: list[str]) -> list[str]:
    """Among many classes, the probe and the namesake that is most like it but for a word for masks."""
    marks = _marks(probe)
    unlike = [name for name in namesakes if _is_named_mask(_marks(name) ^ marks)]
    return sorted([probe, min(unlike, key=lambda name: len(_marks(name) ^ marks))]) if unlike else []


def _unrelated_kinds(spread: list[str], named: list[str]) -> list[_Kind]:
    """Masks need not have their images' names. They are suspected in a folder that is named so, or is one of two."""
    by_folder = defaultdict[frozenset[str], list[str]](list)
    for name in spread:
        by_folder[_marks(f"{name.rpartition('/')[0]}/0.")].append(name)
    if 0 < len(named) < len(spread):
        others = [name for name in spread if name not in named]
        mask_marks = MASK_WORDS & _marks(named[0])
        return [_Kind(frozenset(), others[:1]), _Kind(mask_marks, appearance.spread(named))]
    if len(by_folder) != 2:
        return []
    (one, first), (other, second) = by_folder.items()
    if abs(len(first) - len(second)) > 2 or not any(name.endswith((".png", ".gif", ".tif", ".bmp")) for name in spread):
        return []
    return [_Kind(one - other, first[:1]), _Kind(other - one, appearance.spread(second))]


def _may_be_pairs(kinds: list[_Kind], looks: list[list[Look]]) -> bool:
    """Classes may number their files alike. But they share no other names, and do not show the same things."""
    cores = [[_parts(name)[1] for name in kind.samples] for kind in kinds]
    if cores[0] != cores[1] or len(cores[0]) < 2:
        return False
    # Letters with no separator after them, as in ab1.png and cd1.png, are a part of the name and tell no role.
    names = [kind.samples[0] for kind in kinds]
    places = {(name.rpartition("/")[0], _parts(name)[2]) for name in names}
    if len(places) == 1 and all(_parts(name)[0].isalpha() for name in names):
        return False
    are_numbered = all(re.fullmatch(r"\D*\d+\)?|.", core) for core in cores[0])
    is_named = any(_is_named_mask(kind.marks) for kind in kinds)
    return is_named or not are_numbered or any(appearance.show_the_same(looks[0], seen) for seen in looks[1:])


def _merged(kinds: list[_Kind], others: list[_Kind]) -> list[_Kind]:
    shared = frozenset.intersection(*(kind.marks for kind in kinds)).difference(*(kind.marks for kind in others))
    return [kinds[0]._replace(marks=shared)] if shared or not kinds[0].is_mask else kinds


@dataclass
class _Split:
    listing: Listing
    #: The files of each kind, the first of which is the images. And those of no kind.
    kinds: list[list[str]]
    strays: list[str]


def _sorted_out(listings: list[Listing], kinds: list[_Kind], context: Context) -> dict[str, _Split]:
    """A file is of the kind with the most marks that it has all of. A partner in no split's folder may serve any."""
    splits: dict[str, _Split] = {}
    order = sorted(range(len(kinds)), key=lambda place: (not kinds[place].is_mask, -len(kinds[place].marks)))
    for listing in listings:
        places = {}
        for name in listing.names:
            marks = _marks(name)
            places[name] = next((place for place in order if kinds[place].marks <= marks), None)
        images = replace(listing, names=Names.of(name for name, place in places.items() if not place))
        for group in arrange([images], context.one_split) if images.names else ():
            split = splits.setdefault(group.split, _Split(listing, [[] for _ in kinds], []))
            for name in group.names:
                (split.strays if places[name] is None else split.kinds[0]).append(name)
        served = {name: split for name, split in splits.items() if split.listing is listing}
        for name, place in places.items():
            told = split_of_path(name) if place else None
            for split in () if not place else [served[told]] if told in served else served.values():
                split.kinds[place or 0].append(name)
    for split in splits.values():
        if not split.kinds[0]:  # as test/1.png beside train/images/1.png
            split.kinds[0], split.strays = split.strays, []
    return dict(sorted(splits.items(), key=lambda item: item[0] != "train"))


def _by_name(splits: dict[str, _Split]) -> Reading | None:
    """`masks` as a folder or glob, if every mask has its image, and a split has masks for all its images or none."""
    unused = {(split.listing.start, name) for split in splits.values() for name in split.kinds[1]}
    paths, example = {}, ""
    for name, split in splits.items():
        images, start = split.kinds[0] + split.strays, split.listing.start
        free = [mask for mask in split.kinds[1] if (start, mask) in unused]
        masks = [free[place] for place in partners(images, free) if place is not None]
        if not masks:
            continue
        glob = as_glob(_pattern(masks))
        folder, slash, base = glob.rpartition("/")
        for candidate in (folder, f"{folder}{slash}*{base.rpartition('*')[2]}", glob):
            taken = set(filter(FieldMatcher(candidate).matches, split.listing.names))
            if candidate and taken.issuperset(masks) and taken.issubset(split.kinds[1]):
                paths[name] = f"{start}/{candidate}"
                break
        if name not in paths or len(masks) < len(images):
            return None
        unused -= {(start, mask) for mask in masks}
        example = example or f"{masks[0]!r} as the mask of {images[0]!r}, and so on"
    return None if unused or not paths else Reading(example, {"masks": _one_or_each(paths, splits)})


def _one_or_each(paths: dict[str, str], splits: dict[str, _Split]) -> str | dict[str, str]:
    return next(iter(paths.values())) if len(paths) == len(splits) and len(set(paths.values())) == 1 else paths


def _pattern(names: list[str]) -> str:
    """With a field for each level of folders that varies, and `{name}` for what varies in the files' names."""
    depth = Counter(name.count("/") for name in names).most_common(1)[0][0]
    *levels, bases = zip(*(name.split("/") for name in names if name.count("/") == depth), strict=True)
    is_constant = len(set(bases)) == 1 < len(bases)  # as in case-1/scan.png and case-2/scan.png
    fields = (f"{{folder{number}}}" if number or is_constant else "{label}" for number in range(depth))
    folders = [level[0] if len(set(level)) == 1 else next(fields) for level in levels]
    prefixes, _, endings = zip(*map(_parts, bases), strict=True)
    [(ending, count)] = Counter(endings).most_common(1)
    if 5 * count < 4 * len(bases):
        suffixes = {"." + base.rpartition(".")[2] for base in bases}
        ending = suffixes.pop() if len(suffixes) == 1 else ""
    prefix = prefixes[0] if len(set(prefixes)) == 1 else ""
    return "/".join([*folders, bases[0] if is_constant else f"{prefix}{{name}}{ending}"])


def _by_pattern(splits: dict[str, _Split], image_kinds: int, mask_kind: int | None) -> tuple[Reading | None, bool]:
    """The first kinds as the images of a row, with one kind of masks. And whether that accounts for every file."""
    columns = {place: f"image{place + 1}" for place in range(1, image_kinds)} | (
        {mask_kind: "mask"} if mask_kind else {}
    )
    paths = defaultdict[str, dict[str, str]](dict)
    unused = {(split.listing.start, name) for split in splits.values() for name in split.listing.names}
    rows, lacking = 0, 0
    for name, split in splits.items():
        start, pattern = split.listing.start, _pattern(split.kinds[0])
        others = {place: _pattern(split.kinds[place]) for place in columns if split.kinds[place]}
        found = _rows_of(split, pattern, others)
        if found is None:
            return None, False
        if name != "train" and not any(found):  # the partners are those of another split
            others, found = {}, _rows_of(split, pattern, {}) or []
        unused -= {(start, file) for row in found for file in row}
        rows, lacking = rows + len(found), lacking + found.count([])
        for column, text in [("image", pattern), *((columns[place], text) for place, text in others.items())]:
            paths[column][name] = f"{start}/{text}"
    if lacking == rows:
        return None, False
    is_one = list(splits) == ["train"] and splits["train"].listing.split is None
    options: dict[str, Any] = {"path": paths["image"]["train"] if is_one else paths["image"]}
    if files := {column: _one_or_each(paths[column], splits) for column in paths if column not in ("image", "mask")}:
        options["files"] = files
    if "mask" in paths:
        options["masks"] = _one_or_each(paths["mask"], splits)
    if lacking:
        options |= {"on-error": "skip", "max-skipped": math.ceil(100 * lacking / rows) / 100}
    gives = (
        counted(rows - lacking, "row")
        + f" of {listed(paths)}"
        + f", without {counted(len(unused), 'file')}" * bool(unused)
    )
    return Reading(gives, options), not unused


def _rows_of(split: _Split, pattern: str, others: dict[int, str]) -> list[list[str]] | None:
    """The files of each row that the patterns give, or no files if a partner is missing. None if they cannot work."""
    matcher, all_names = FieldMatcher(pattern), set(split.listing.names)
    partner_globs = [FieldMatcher(as_glob(other)) for other in others.values()]
    partner_globs = [glob for glob in partner_globs if not glob.matches(split.kinds[0][0])]
    if any(not set(FieldMatcher(other).fields) <= set(matcher.fields) for other in others.values()):
        return None
    rows = []
    for name in split.listing.names:
        cells = matcher.fields_of(name)
        if cells is not None and not any(glob.matches(name) for glob in partner_globs):
            values = dict(zip(matcher.fields, cells, strict=True))
            files = [_filled(other, values) for other in others.values()]
            rows.append([name, *files] if all_names.issuperset(files) else [])
    partners_as_images = {row[0] for row in rows if row}.intersection(name for kind in split.kinds[1:] for name in kind)
    return None if partners_as_images else rows


def _filled(pattern: str, values: dict[str, str]) -> str:
    return FIELD.sub(lambda field: values[field[1]], pattern)


def _each_a_sample(listings: list[Listing]) -> Reading:
    """The folders are classes, where each picture lies in one."""
    paths = {}
    for listing in listings:
        is_classed = all("/" in name and not _split_of(name) for name in listing.names)
        paths[listing.split] = listing.start + ("/{label}/*" if is_classed else "/**/{name}")
    count = sum(len(listing.names) for listing in listings)
    return Reading(f"each of the {count:,} pictures as a row", {"path": paths.get(None) or paths})
