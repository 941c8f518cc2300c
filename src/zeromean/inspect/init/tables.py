"""The options and stages that suit a table, and the facts that show what was concluded."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, Schema
from zeromean.core.source import Context, Source
from zeromean.core.wording import aligned, counted, one_line
from zeromean.inspect import scanning
from zeromean.inspect.init import gaps, profile, subjects, times
from zeromean.inspect.init.draft import LEAST_TO_SPLIT, Draft
from zeromean.inspect.init.profile import MOST_VALUES, TIME_PARTS, Profile, names_id, names_subject
from zeromean.readers.tables.bad_cells import affixes_in, can_be_mended
from zeromean.readers.tables.numbers import MARKERS, is_number
from zeromean.run.faults import check_faults

_MOST_CLASSES, _MOST_CATEGORIES, _SHOWN_COLUMNS = 100, 30, 7
_ROW_NUMBER = re.compile(r"index|idx|rowid|nr\.?|no\.?|unnamed.*[01]", re.IGNORECASE)
_AMOUNT = re.compile(r"-?(?:[$€£¥₹] ?-?\d[\d.,]*|\d[\d.,]* ?[%$€£¥₹])")
_TARGETS = ("target", "label", "class", "y", "outcome", "species", "survived", "churn", "diagnosis", "quality")


def survey(source: Source, context: Context, draft: Draft) -> None:
    """Adds the stages to the draft, or else changes its load for another try."""
    mostly_numbers: list[str] = []

    def scale_nothing(schema: Schema) -> set[str]:
        mostly_numbers.extend(scanning.numeric(schema))
        return set()

    draft.split_column = scanning.split_column(draft.load, source, context.engine)
    scan = scanning.scan(draft.load, source, context, profile.of_batches, scale_nothing)
    if any(draft.take(fault.cure) for _, fault in scan.job.faults):
        return
    check_faults(scan.job)  # a bad row may be a row, so only the user leaves it out
    columns = profile.merged(found for _, found in scan.results)
    if _strip_signs(columns, draft) or _read_parts_of_time(source.schema, columns, draft):
        return
    strays = {name: texts for name in mostly_numbers if (texts := gaps.strays(columns[name]))}
    if _mend_strays(strays, source, draft) or (not strays and _mark_gaps(source.schema, columns, draft)):
        return
    if strays and draft.load.on_error == "fail":  # asks what `stats` asks
        check_faults(scanning.scan(draft.load, source, context, profile.of_batches, lambda _: set(strays)).job)
    rows, splits = scan.job.count - len(scan.job.faults), scanning.splits_of(source.pieces)
    if not rows:
        fact = f"has no rows, only the header {listed(source.schema)}. Name a table with data."
        raise ZeromeanError(fact, place=scanning.shown_path(draft.load))
    by_split = {name: profile.merged(found for split, found in scan.results if split == name) for name in splits}
    train = by_split.get("train", columns)
    if not _states_roles(source.schema, draft):
        _guess_roles(
            {name: column for name, column in source.schema.items() if name != draft.split_name}, columns, rows, draft
        )
    draft.facts += _facts(source, columns, by_split, draft)
    _add_stages(source.schema, columns, train, splits, rows, draft)


def _strip_signs(columns: dict[str, Profile], draft: Draft) -> bool:
    """Reads amounts as numbers, if all cells of a column have one currency or %. Returns whether load changed."""
    signs = set[str]()
    for column in columns.values():
        cells = [cell for cell in column.counts if isinstance(cell, str) and cell.lower() not in MARKERS]
        amounts = list(filter(_AMOUNT.fullmatch, cells))
        # `strip` acts on every column, and 5% among bare numbers, or $5 among euros, may be on another scale.
        is_mostly_numbers = 2 * (len(amounts) + sum(map(is_number, cells))) > len(cells)
        if amounts and is_mostly_numbers and (amounts != cells or len(affixes_in(amounts)) > 1):
            return False
        if amounts == cells:
            signs.update(affixes_in(amounts))
    return bool(signs) and draft.take({"strip": sorted(signs)})


def _read_parts_of_time(schema: Schema, columns: dict[str, Profile], draft: Draft) -> bool:
    """A month or a day such as 01 is a number, and no code. Returns whether load changed."""
    parts = [name for name in schema if name.casefold() in chain(*TIME_PARTS) and schema[name].kind == "text"]
    padded = [name for name in parts if all(re.fullmatch(r"\d\d?", cell) for cell in columns[name].counts)]
    types = dict.fromkeys(padded, "number") | (draft.load.types or {})
    return bool(padded) and draft.set("types", types, "parts of a time, with leading zeros")


def _mend_strays(strays: dict[str, list[str]], source: Source, draft: Draft) -> bool:
    """Finds options for the cells that are not numbers, where they leave no choice. Returns whether load changed."""
    signs = {name: tuple(texts) for name, texts in strays.items() if all(map(gaps.is_sign_of_gap, texts))}
    if signs and not draft.load.missing:
        every = tuple(sorted({text for texts in signs.values() for text in texts}))
        is_text_too = any(column.kind == "text" and name not in signs for name, column in source.schema.items())
        return draft.take({"missing": signs if is_text_too else every})
    # Many different cells, or amounts such as 3+, are neither gaps nor notes.
    mixed = [
        name
        for name, texts in strays.items()
        if len(texts) > 5 or all(re.search(r"\d", text) and not re.search(r"[^\W\d]{4}", text) for text in texts)
    ]
    if len(mixed) < len(strays):  # it will ask about the others, and one answer should do for all
        mixed = [name for name in mixed if not can_be_mended(set(strays[name]))]
    if not mixed:
        return False
    types = (draft.load.types or {}) | dict.fromkeys(mixed, "text")
    oddest = min(strays[mixed[0]], key=lambda text: bool(re.search(r"\d", text)))
    return draft.set("types", types, f"not scaled: mostly numbers, but also {oddest!r}")


def _mark_gaps(schema: Schema, columns: dict[str, Profile], draft: Draft) -> bool:
    numeric = [name for name in scanning.numeric(schema) if name != draft.load.id]
    if _states_roles(schema, draft) or not (found := gaps.marking_numbers({name: columns[name] for name in numeric})):
        return False
    markers = {name: tuple(dict.fromkeys([*draft.load.markers(name), *found.get(name, ())])) for name in schema}
    missing = {name: texts[0] if len(texts) == 1 else texts for name, texts in markers.items() if texts}
    return draft.set("missing", missing, "far from all other values: check that they mean a gap")


def _states_roles(schema: Schema, draft: Draft) -> bool:
    """Whether the input itself says what names a row and what is to be predicted, as arrays and builds do."""
    given = (draft.load.id, *draft.load.targets)
    return any(column.role in ("id", "target") and name not in given for name, column in schema.items())


def _guess_roles(schema: Schema, columns: dict[str, Profile], rows: int, draft: Draft) -> None:
    unique = [name for name in schema if columns[name].filled == rows and not columns[name].repeats]
    unique = [name for name in unique if columns[name].counts and not columns[name].dates]
    first, last = next(iter(schema)), next(reversed(schema))
    ids = [
        name
        for name in unique
        if names_id(name) or _ROW_NUMBER.fullmatch(name) or (name == first and schema[name].kind == "text")
    ]
    if ids and len(schema) > 1 and ids[0] not in draft.load.targets:
        draft.set("id", ids[0], "a guess: it names each row, and is not scaled")

    named = [name for word in _TARGETS for name in schema if re.sub(r"[\W_]", "", name).casefold() == word]
    likely = [
        name
        for name in named
        if schema[name].kind == "number"
        or schema[name].dtype == "bool"
        or _is_category(schema[name], columns[name], _MOST_CLASSES)
    ]
    if _is_category(schema[last], columns[last], _MOST_CATEGORIES) and not (schema[last].gaps or names_subject(last)):
        likely.append(last)
    likely = [name for name in likely if name != draft.load.id and len(columns[name].counts) != 1]
    if likely and len(schema) > 1 and not draft.load.target:
        draft.set("target", likely[0], "a guess: what to predict; it is not scaled")


def _is_category(column: Column, cells: Profile, most: int) -> bool:
    return column.kind == "text" and cells.repeats and len(cells.counts) <= most and not cells.dates


def _add_stages(
    schema: Schema, columns: dict[str, Profile], train: dict[str, Profile], splits: list[str], rows: int, draft: Draft
) -> None:
    load = draft.load
    features = {
        name: column for name, column in schema.items() if name not in (load.id, draft.split_name, *load.targets)
    }
    features = {name: column for name, column in features.items() if column.role == "feature"}
    dates = {name: found for name in features if (found := times.dates_in(columns[name]))}
    classes = [name for name in load.targets if schema[name].kind == "text"]
    candidates = {name: train[name] for name in features}
    divisions = subjects.divisions(candidates) + times.divisions(candidates, dates, list(schema))
    divisions = divisions or subjects.by_record(candidates)
    is_divided = draft.add_split(splits, rows, divisions, stratify=bool(classes) and len(load.targets) == 1)
    is_by_time = draft.division and "order" in draft.division.options
    if any(train[name].filled for name in schema):
        draft.drop_empty([name for name in features if not train[name].filled])
    # Dates that order the rows still give their parts.
    kept = {*draft.features_among(features), *dates}.difference(draft.dropped)
    features = {name: column for name, column in features.items() if name in kept}
    for name in classes.copy():
        if unseen := sorted(columns[name].counts.keys() - train[name].counts.keys()):
            draft.facts.append(f"{name!r} is not encoded: train lacks {listed(unseen)}. See `same-as` in encode.")
            classes.remove(name)
        elif is_by_time and min(train[name].counts.values(), default=0) < LEAST_TO_SPLIT // 2:
            draft.facts.append(f"{name!r} is not encoded: a rare class may occur only after the time of train.")
            classes.remove(name)

    # Once split, train may have no value of a rare column, and then there is nothing to learn it from.
    learnable = [name for name in features if train[name].filled >= (LEAST_TO_SPLIT // 2 if is_divided else 1)]
    gappy = [name for name in learnable if features[name].gaps or columns[name].filled < rows]
    numbers = scanning.numeric(features)
    to_fill = [name for name in gappy if name in numbers]
    for name, (options, question, _) in dates.items():
        if options and name in learnable:
            draft.add("dates", {"columns": name, **options}, "adds these parts as numbers")
            parts = [f"{name}_{part}" for part in options["parts"]]
            numbers, learnable, to_fill = numbers + parts, learnable + parts, to_fill + parts * (name in gappy)
        elif question:
            draft.facts.append(f"{name!r} {question} That goes into a stage `dates`.")
    if to_fill:
        chosen: dict[str, Any] = {} if set(learnable).issuperset(numbers) else {"columns": to_fill}
        if any(is_number(marker) for name in to_fill for marker in load.markers(name) if "inf" not in marker):
            chosen["indicator"] = True  # -1 or 999 may mean "never", which must not be lost
        draft.add("impute", {"with": "median", **chosen}, f"fills the gaps in {counted(len(to_fill), 'column')}")
    if sparse := [name for name in numbers if name not in learnable]:
        draft.facts.append(f"too few values to learn a fill from, so their gaps stay NaN: {listed(sparse)}")
    if numbers:
        draft.add_scaling()
    texts = [name for name, column in features.items() if column.kind == "text" and name not in dates]
    encoded = _add_encoding(schema, {name: columns[name] for name in texts if name in learnable}, classes, gappy, draft)
    if rest := [name for name in texts if name not in encoded]:
        draft.facts.append(f"text that is kept as it is: {listed(rest)}")
    if not draft.stages:
        draft.stages.append(("# - fit-stats", "there are no numbers to scale"))


def _add_encoding(
    schema: Schema, columns: dict[str, Profile], classes: list[str], gappy: list[str], draft: Draft
) -> list[str]:
    """Returns those of the text `columns` that are encoded."""
    categories = [name for name, cells in columns.items() if _is_category(schema[name], cells, MOST_VALUES)]
    few = [name for name in categories if len(columns[name].counts) <= _MOST_CATEGORIES]
    # Zones and brands recur. Names and remarks hardly do, and their commonest values would say nothing.
    many = [name for name in categories if name not in few and columns[name].filled >= 5 * len(columns[name].counts)]
    if many:
        options = {"columns": many, "top": _MOST_CATEGORIES} | _missing_category(many, gappy)
        draft.add("encode", options, "one-hot; the rarer values share one column")
    if few or classes:
        texts = [name for name, column in schema.items() if column.kind == "text"]
        takes_all = all(name in (*few, *many, *classes, draft.load.id, draft.split_name) for name in texts)
        options = ({} if takes_all else {"columns": few + classes}) | _missing_category(few, gappy)
        reasons = ["one-hot"] * bool(few) + ["the target becomes class numbers"] * bool(classes)
        draft.add("encode", options, "; ".join(reasons))
    return few + many


def _missing_category(names: list[str], gappy: list[str]) -> dict[str, Any]:
    return {} if set(names).isdisjoint(gappy) else {"missing": "category"}


def _facts(
    source: Source, columns: dict[str, Profile], by_split: dict[str, dict[str, Profile]], draft: Draft
) -> Iterator[str]:
    schema, load = source.schema, draft.load
    rows = {split: max((cells.rows for cells in found.values()), default=0) for split, found in by_split.items()}
    in_splits = ": " + ", ".join(f"{count:,} in {split}" for split, count in rows.items()) if len(rows) > 1 else ""
    yield f"{counted(sum(rows.values()), 'row')} of {counted(len(schema), 'column')}{in_splits}"
    if dialect := [f"{key} {source.found[key]!r}" for key in ("delimiter", "decimal") if source.found.get(key)]:
        yield "dialect: " + ", ".join(dialect)
    yield from source.notes
    yield "the first rows, as they are loaded:"
    yield from (f"  {line}" for line in _first_rows(schema, columns))
    for label, kind in (("numbers", "number"), ("text", "text"), ("other types", "other")):
        if names := [name for name, column in schema.items() if column.kind == kind]:
            yield f"{label}: {listed(names)}"
    if gappy := [name for name, column in schema.items() if column.gaps]:
        yield f"gaps in: {listed(gappy)}"
    if doubtful := [f"{marker} in {name!r}" for name in schema for marker in gaps.doubtful_numbers(columns[name])]:
        yield f"taken as values, though they may mark gaps: {', '.join(doubtful[:8])}. See `missing` in load."
    for name in load.targets:
        if 0 < len(columns[name].counts) <= (MOST_VALUES if schema[name].kind == "text" else _MOST_CATEGORIES):
            yield f"{name!r} has {_classes(columns[name].counts)}"
        if lacking := [split for split, found in by_split.items() if not found[name].filled]:
            yield f"{name!r} is not given in {', '.join(lacking)}"
    unset = [role for role in ("id", "target") if not getattr(load, role)]
    if unset and not _states_roles(schema, draft):
        yield f"no {' or '.join(unset)} was guessed: name any in load, or it is scaled as a feature"


def _first_rows(schema: Schema, columns: dict[str, Profile]) -> list[str]:
    """Of a wide table, the first columns and the last."""
    names = list(schema)
    table = [[name, *("(missing)" if cell is None else cell for cell in columns[name].first)] for name in names]
    if len(table) > _SHOWN_COLUMNS:
        table[_SHOWN_COLUMNS - 2 : -1] = [["..."] * len(table[0])]
    shortened = [[one_line(cell if len(cell) <= 20 else f"{cell[:17]}...") for cell in cells] for cells in table]
    return aligned(list(zip(*shortened, strict=False)))


def _classes(counts: Counter[str]) -> str:
    shown = ", ".join(f"{name!r} ({count:,})" for name, count in counts.most_common(8))
    return f"{counted(len(counts), 'class')}: {shown}" + ", ..." * (len(counts) > 8)
