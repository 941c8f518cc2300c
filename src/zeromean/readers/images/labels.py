"""Labels that do not come from folders: WebDataset's `.cls` members, or a table."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.source import Context, Fault, Findings, Input, Source
from zeromean.readers.images.pairing import partners
from zeromean.readers.images.samples import Label, Run, qualified_ids
from zeromean.readers.listing import Listing, list_path
from zeromean.routing.load import Load


def from_sidecars(listing: Listing, names: Sequence[str]) -> list[Label] | None:
    """WebDataset keeps the class of KEY.jpg in KEY.cls."""
    members = listing.tree.members or {}
    if not any(name.endswith(".cls") for name in members):
        return None
    sidecars = list(map(_sidecar, names))
    present = [name for name in sidecars if name in members]
    texts = {}
    for name, content in zip(present, listing.tree.read_each(present), strict=True):
        if not isinstance(content, bytes):
            raise ZeromeanError(f"{listing.folder}{name}: {content}")
        texts[name] = content.decode(errors="replace").strip()
    return _typed([texts.get(name) for name in sidecars])


def _sidecar(name: str) -> str:
    folder, slash, base = name.rpartition("/")
    return f"{folder}{slash}{base.partition('.')[0]}.cls"


def _typed(texts: Sequence[str | None]) -> list[Label]:
    """Whole numbers are class numbers as they stand. pandas writes 3 as 3.0 where a cell is empty."""
    distinct = {text for text in texts if text}
    if all(text.removesuffix(".0").isdecimal() and len(text) < 19 for text in distinct):
        return [int(text.removesuffix(".0")) if text else None for text in texts]
    return [text or None for text in texts]


def from_table(load: Load, runs: list[Run], context: Context, notes: list[str]) -> list[Input]:
    """Sets the runs' labels, and returns the table's files."""
    if not isinstance(load.labels, dict) or set(load.labels) != {"path", "id", "column"}:
        raise ZeromeanError("load: for pictures, `labels` is a table: {path: labels.csv, id: file, column: class}.")
    path, key, column = load.labels["path"], load.labels["id"], load.labels["column"]
    table = _open_table(structs.replace(load, path=path, types={key: "text", column: "text"}), path, context)
    by_name, faults = _pairs(table, path, key, column)
    if faults and load.on_error == "fail":
        raise ZeromeanError(f"{table.pieces[0].folder}{faults[0].place()}: {faults[0].fact} {faults[0].remedy}")
    if faults:  # an image that loses its label this way is an error of its own
        notes.append(f"bad rows of the label table were skipped: {listed(fault.place() for fault in faults)}")
    places = partners(qualified_ids(load, runs), by_name)
    if not (matched := len(places) - places.count(None)):
        example = f"{next(iter(by_name), '')!r} fits none, or several, of names like {runs[0].ids[0]!r}"
        raise ZeromeanError(f"{path}: column {key!r} names no image: {example}. Check `id` in `labels`.")
    if matched < len(by_name):
        notes.append(f"rows of the label table that name no image: {len(by_name) - matched:,}")
    labels, remaining = _typed(list(by_name.values())), iter(places)
    for run in runs:
        run.labels = [None if (place := next(remaining)) is None else labels[place] for _ in run.ids]
    return [("labels", name, digest) for _, name, digest in table.inputs([])]


def _open_table(options: Load, path: str, context: Context) -> Source:
    from zeromean.readers.tables.source import TableSource

    context = replace(context, expected=None, required=frozenset(), found={}, one_split=True)
    table = TableSource(options, [list_path(path, "train", context, (), "table")], context, check_names=False)
    for name in options.types or ():
        if name not in table.schema:
            raise ZeromeanError(f"{path}: has no column {name!r}. {suggestion(name, table.schema)}")
    table.cut()
    return table


def _pairs(table: Source, path: str, key: str, column: str) -> tuple[dict[str, str | None], list[Fault]]:
    pairs: dict[str, str | None] = {}
    faults = []
    for piece in table.pieces:
        findings = Findings()
        for batch in piece.read(findings, lambda digest: None):
            for name, label in zip(batch.columns[key].to_pylist(), batch.columns[column].to_pylist(), strict=True):
                if name and pairs.setdefault(name, label) != label:
                    raise ZeromeanError(f"{path}: {name!r} is both {pairs[name]!r} and {label!r}. Keep one.")
        faults += findings.faults
    return pairs, faults
