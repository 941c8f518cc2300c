"""What a table's columns are like, and the stages that suit them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, Schema
from zeromean.core.source import Context, Source
from zeromean.core.wording import counted
from zeromean.inspect import scanning
from zeromean.inspect.init.draft import LEAST_TO_SPLIT, Draft

_MOST_VALUES, _MOST_CATEGORIES = 100, 30
_NUMBER = "^[-+\u2212]?[0-9.,' \u00a0\u202f]*[0-9][.,]?([eE][-+]?[0-9]+)?$"
_ID = re.compile(r"(?i:(^|[^a-z])(id|uuid|key)$|^(index|idx|rowid|nr\.?|no\.?|unnamed.*[01])$)|[a-z](Id|ID)$")
_TARGETS = ("target", "label", "class", "y", "outcome", "species", "survived", "churn", "diagnosis", "quality")


@dataclass
class _Seen:
    """One column's cells. The sets stop growing a little past `_MOST_VALUES`."""

    filled: int = 0
    repeats: bool = False
    values: set[Any] = field(default_factory=set)
    #: The cells that are no finite numbers, in a column that has numbers.
    strays: Counter[str] = field(default_factory=Counter)
    first: object = None

    def add(self, other: "_Seen") -> None:
        self.first = self.first if self.filled else other.first
        self.filled += other.filled
        self.repeats |= other.repeats or not self.values.isdisjoint(other.values)
        self.values |= other.values if len(self.values) <= _MOST_VALUES else set()
        self.strays.update(other.strays if len(self.strays) <= _MOST_VALUES else {})


def _of_cells(cells: Cells) -> _Seen:
    import pyarrow as pa
    import pyarrow.compute as pc

    seen = _Seen(len(cells) - cells.null_count)
    if pa.types.is_floating(cells.type):
        seen.repeats = True  # a measurement names no row
        seen.strays.update(map(str, cells.filter(pc.is_inf(cells.cast(pa.float64()))).unique().to_pylist()))
    elif pa.types.is_integer(cells.type) or pa.types.is_string(cells.type):
        distinct = cells.drop_null().unique()
        seen.first, seen.repeats = cells[0].as_py(), len(distinct) < len(cells)
        seen.values = set(distinct[: _MOST_VALUES + 1].to_pylist())
        if pa.types.is_string(cells.type):
            strays = pc.value_counts(cells.filter(pc.invert(pc.match_substring_regex(cells, _NUMBER))))
            seen.strays.update({each["values"]: each["counts"] for each in strays[: _MOST_VALUES + 1].to_pylist()})
    return seen


def _merged(parts: Iterable[dict[str, _Seen]]) -> dict[str, _Seen]:
    columns = defaultdict[str, _Seen](_Seen)
    for part in parts:
        for name, seen in part.items():
            columns[name].add(seen)
    return columns


def _of_batches(batches: Iterator[Batch]) -> dict[str, _Seen]:
    return _merged({name: _of_cells(cells) for name, cells in batch.columns.items()} for batch in batches)


def survey(source: Source, context: Context, draft: Draft) -> None:
    """Adds the stages to the draft, or else changes its load for another try."""
    mostly_numbers: list[str] = []

    def scale_nothing(schema: Schema) -> set[str]:
        mostly_numbers.extend(scanning.numeric(schema))
        return set()

    scan = scanning.scan(draft.load, source, context, _of_batches, scale_nothing)
    seen = _merged(columns for _, columns in scan.results)
    if any(draft.take(fault.cure) for _, fault in scan.job.faults):
        return
    if _mend({name: seen[name] for name in mostly_numbers}, source, draft):
        return
    rows, schema, splits = scan.job.count - len(scan.job.faults), source.schema, scanning.splits_of(source.pieces)
    draft.facts += _facts(source, rows, splits)
    draft.skip_faults(scan)
    if not rows:
        path = scanning.shown_path(draft.load)
        raise ZeromeanError(f"{path}: has no rows, only the header {listed(schema)}. Name a table with data.")
    _guess_roles(schema, seen, rows, draft)
    classes = [name for name in draft.load.targets if schema[name].kind == "text"]
    in_part = draft.add_split(splits, rows, stratify=bool(classes) and len(draft.load.targets) == 1)
    train = seen
    if len(splits) > 1 and "train" in splits:
        train = _merged(columns for split, columns in scan.results if split == "train")
    for name in classes.copy():
        if unseen := sorted(seen[name].values - train[name].values):
            draft.facts.append(f"{name!r} is not encoded: train lacks {listed(unseen)}. See `same-as` in encode.")
            classes.remove(name)
    features = {name: each for name, each in schema.items() if name not in (draft.load.id, *draft.load.targets)}
    # Once split, train may have no value of a rare column, and then there is nothing to learn it from.
    learnable = {name for name in features if train[name].filled >= (LEAST_TO_SPLIT // 2 if in_part else 1)}
    gappy = [name for name in features if name in learnable and (features[name].gaps or seen[name].filled < rows)]
    if numbers := scanning.numeric(features):
        if filled := [name for name in gappy if features[name].kind == "number"]:
            chosen = {} if learnable.issuperset(numbers) else {"columns": filled}
            draft.add("impute", {"with": "median", **chosen}, f"fills the gaps in {counted(len(filled), 'column')}")
        draft.add_scaling()
    few = [name for name in features if name in learnable and _is_category(features[name], seen[name])]
    few = [name for name in few if name not in (draft.load.types or {})]
    if filled := [name for name in few if name in gappy]:
        draft.add("impute", {"with": "most-frequent", "columns": filled}, "a missing category would stay NaN")
    _add_encode(schema, few, classes, draft)
    if not draft.stages:
        draft.stages.append(("# - fit-stats", "there are no numbers to scale"))


def _is_category(column: Column, seen: _Seen, most: int = _MOST_CATEGORIES) -> bool:
    return column.kind == "text" and seen.repeats and len(seen.values) <= most


def _add_encode(schema: Schema, features: list[str], targets: list[str], draft: Draft) -> None:
    chosen = features + targets
    if rest := [name for name, each in schema.items() if each.kind == "text" and name not in (*chosen, draft.load.id)]:
        draft.facts.append(f"text that is kept as it is: {listed(rest)}")
    if chosen:
        reasons = ["one-hot"] * bool(features) + ["the target becomes class numbers"] * bool(targets)
        draft.add("encode", {"columns": chosen} if rest else None, "; ".join(reasons))


def _mend(columns: dict[str, _Seen], source: Source, draft: Draft) -> bool:
    """Finds options for the stray cells in columns of numbers. Returns whether load has changed."""
    from zeromean.readers.tables.numbers import MARKERS

    strays = {name: sorted(text for text in own.strays if text.lower() not in MARKERS) for name, own in columns.items()}
    if not (strays := {name: texts for name, texts in strays.items() if texts}):
        return False
    units = [name for name in strays if columns[name].strays[str(columns[name].first)] == 1]
    is_units = len(units) * 2 > len(columns) and any(re.search(r"[^\W\d]", str(columns[name].first)) for name in units)
    header = source.found.get("header-lines")
    if is_units and header and not draft.load.skip_rows and draft.set("skip_rows", (header + 1,), "a row of units"):
        return True
    # `***` and `#DIV/0!` mark a gap. `12 kg` and `3+` say something, which must not be lost.
    markers = {
        name: tuple(texts)
        for name, texts in strays.items()
        if len(texts) <= 5 and all(text.startswith("#") or not re.search(r"\d", text) for text in texts)
    }
    if markers and not draft.load.missing:
        every = tuple(sorted({text for texts in markers.values() for text in texts}))
        is_text_too = any(column.kind == "text" and name not in markers for name, column in source.schema.items())
        if draft.set("missing", markers if is_text_too else every, "found among numbers: check that they mean a gap"):
            return True
    example = next(iter(strays.values()))[0]
    types = (draft.load.types or {}) | dict.fromkeys(strays, "text")
    return draft.set("types", types, f"not scaled: mostly numbers, but also {example!r}; or list that under `missing`")


def _facts(source: Source, rows: int, splits: list[str]) -> Iterator[str]:
    schema = source.schema
    yield f"{counted(rows, 'row')} of {counted(len(schema), 'column')}" + f" in {', '.join(splits)}" * (len(splits) > 1)
    if dialect := [f"{key} {source.found[key]!r}" for key in ("delimiter", "decimal") if source.found.get(key)]:
        yield "dialect: " + ", ".join(dialect)
    for label, kind in (("numbers", "number"), ("text", "text"), ("other types", "other")):
        if names := [name for name, column in schema.items() if column.kind == kind]:
            yield f"{label}: {listed(names)}"
    if gappy := [name for name, column in schema.items() if column.gaps]:
        yield f"gaps in: {listed(gappy)}"
    yield from source.notes


def _guess_roles(schema: Schema, seen: dict[str, _Seen], rows: int, draft: Draft) -> None:
    unique = [name for name in schema if seen[name].values and not seen[name].repeats and seen[name].filled == rows]
    first, last = next(iter(schema)), next(reversed(schema))
    ids = [name for name in unique if _ID.search(name) or (name == first and schema[name].kind == "text")]
    if ids and len(schema) > 1 and ids[0] not in draft.load.targets:
        draft.set("id", ids[0], "a guess: it names each row, and is not scaled")

    named = [name for word in _TARGETS for name in schema if re.sub(r"[\W_]", "", name).casefold() == word]
    likely = [n for n in named if schema[n].kind == "number" or _is_category(schema[n], seen[n], _MOST_VALUES)]
    likely += [last] if _is_category(schema[last], seen[last]) and not schema[last].gaps else []
    likely = [name for name in likely if name != draft.load.id and len(seen[name].values) != 1]
    if likely and len(schema) > 1 and not draft.load.target:
        draft.set("target", likely[0], "a guess: what to predict; it is not scaled")
    if unset := [role for role in ("id", "target") if not getattr(draft.load, role)]:
        draft.facts.append(f"no {' or '.join(unset)} was guessed: name any in load, or it is scaled as a feature")
