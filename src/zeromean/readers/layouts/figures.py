"""Finds the pictures that a README shows. One may be a figure, such as a logo or a montage, or a sample on show."""

import re
from collections import defaultdict
from collections.abc import Iterable
from posixpath import basename, dirname, join, normpath, splitext
from urllib.parse import unquote

from zeromean.core.errors import listed
from zeromean.core.source import Context
from zeromean.readers.layouts import Reading
from zeromean.readers.layouts.classes import options_with
from zeromean.readers.layouts.pictures import Pictures
from zeromean.readers.layouts.words import split_in
from zeromean.readers.listing import Listing
from zeromean.routing.load import Load

_FOLDERS_OF_FIGURES = {"", "assets", "doc", "docs", "figs", "figures", "media", "screenshots"}
#: A picture in Markdown, HTML or reStructuredText.
_EMBEDDED = re.compile(r"""(?:!\[[^]\n]*\]\(|<img[^>]* src=["']|\.\. (?:image|figure):: +)([^)"'\s?]+)""")
#: What may go before a file's path in a link to it: the address of its repository and branch.
_ROOT = re.compile(r"^https://(?:raw\.githubusercontent\.com/(?:[^/]+/){3}|github\.com/(?:[^/]+/){4})")


def plain_figures(listing: Listing) -> set[str]:
    """Those of a folder that is no class, if the top README shows all of them and the data lies elsewhere."""
    if not (shown := _shown_by(listing, (name for name in listing.ignored if "/" not in name))):
        return set()
    at_top = [(folder, names) for folder, names in listing.folders if "/" not in folder]
    with_data = {folder for folder, names in at_top if any(splitext(name)[0] not in shown for name in names)}

    def may_be_data(folder: str) -> bool:
        """A small class or split may be shown whole too. A class has other folders of pictures beside it."""
        is_class_or_split = bool(with_data - {""} or split_in(folder))
        return folder in with_data or (is_class_or_split and folder.lower() not in _FOLDERS_OF_FIGURES)

    figures = {name for folder, names in at_top if not may_be_data(folder) for name in names}
    return figures if 2 * len(figures) < len(listing.names) else set()


def find_figures(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """Asks about a picture that a README shows, unless it is named like another in its folder that is not shown."""
    if load.masks or load.boxes or load.labels or load.join or load.files:  # those tell the samples
        return None
    if not (figures := [listing.path_of(name) for listing in listings for name in _odd_ones(listing)]):
        return None
    pictures = Pictures(listings, context.one_split)
    narrowed, _ = Pictures(listings, context.one_split, without=set(figures)).narrowed()
    fact = f"{listed(figures, 2)} may be no data: shown in a README, and named like no other picture there."
    readings = [Reading("all pictures", options_with("{label}/*", pictures.groups, load))]
    if narrowed and not any(listing.notes for listing in listings):  # a glob could bring back what a note left out
        readings.insert(0, Reading("the other pictures", narrowed, figures))
    else:
        fact += " If so, move each out of the folder."
    return pictures.choose(fact, [], readings)


def _odd_ones(listing: Listing) -> list[str]:
    if not (shown := _shown_by(listing, listing.ignored)):
        return []
    by_folder = defaultdict[str, list[str]](list)
    folders = set(map(dirname, shown))
    for folder, names in listing.folders:
        if folder in folders:
            by_folder[folder] += names
    odd = []
    for neighbours in by_folder.values():
        known = {_series_of(name) for name in neighbours if splitext(name)[0] not in shown}
        odd += [name for name in neighbours if _series_of(name) not in known]
    return odd


def _series_of(name: str) -> str:
    """The name with 0 for each number, hash or UUID.

    >>> _series_of("cats/tabby-12.jpg"), _series_of("cats/4471_f52e8ee070_n.jpg")
    ('tabby-0', '0_0_n')
    """
    return re.sub(r"(?i)[\da-f-]{32,}|[\da-f]{8,}|\d+", "0", splitext(basename(name))[0])


def _shown_by(listing: Listing, documents: Iterable[str]) -> set[str]:
    """The pictures that the READMEs among the documents embed, by their names with no suffix."""
    shown = set()
    for name in documents:
        if name.rpartition("/")[2].lower() in ("readme.md", "readme.rst"):
            for link in _EMBEDDED.findall(listing.read(name, 1 << 20).decode(errors="replace")):
                path = _ROOT.sub("", link) if _ROOT.match(link) else normpath(join(dirname(name), link))
                shown.add(splitext(unquote(path))[0])
    return shown
