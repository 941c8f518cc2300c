"""Which columns a stage works on."""

from fnmatch import fnmatchcase

from zeromean.core.errors import listed, suggestion
from zeromean.core.schema import Column, Schema, images_in
from zeromean.core.stage import ColumnStage, Geometry, GridStage, TableStage, several


def chosen(stage: ColumnStage, schema: Schema, is_complete: bool) -> list[str]:
    """The names that `columns` and `except` select. One that matches nothing is an error if the schema is complete."""
    accepted = {name for part in stage.parts(schema) for name, column in schema.items() if part.accepts(column)}
    usable = {name: column for name, column in schema.items() if name in accepted}
    names = _named(stage, usable, schema, is_complete) if stage.columns else _by_default(stage, usable)
    for pattern in several(stage.except_):
        matches = [pattern] if pattern in schema else [name for name in schema if fnmatchcase(name, pattern)]
        if not matches and is_complete:
            raise ValueError(f"`except` names {pattern!r}, which is not a column. {suggestion(pattern, schema)}")
        left_out = set(matches)
        names = [name for name in names if name not in left_out]
    may_have_none = isinstance(stage, TableStage) and (not stage.together or bool(stage.reads(schema)))
    if not names and is_complete and not may_have_none:
        raise ValueError(f"there is no numeric column for it to work on. {_why_no_numbers(schema, usable)}")
    return names


def _why_no_numbers(schema: Schema, usable: Schema) -> str:
    if texts := [name for name, column in schema.items() if column.kind == "text" and column.role == "feature"]:
        return f"{listed(texts)} hold text: see `types`, `decimal` and `missing` in load."
    if targets := [name for name, column in usable.items() if column.role == "target" and not column.names]:
        return f"It takes the target {listed(targets)} only if `columns` names it."
    return "Set `columns`."


def _by_default(stage: ColumnStage, usable: Schema) -> list[str]:
    names = [name for name, column in usable.items() if stage.by_default(column)]
    dense = [name for name in names if usable[name].is_dense]
    return dense if dense and stage.prefers_images() else names


def _named(stage: ColumnStage, usable: Schema, schema: Schema, is_complete: bool) -> list[str]:
    names = []
    for pattern in several(stage.columns):
        if pattern in schema and pattern not in usable:
            raise ValueError(_refusal(stage, pattern, schema[pattern]))
        matches = [pattern] if pattern in schema else _matches(pattern, usable)
        if not matches and is_complete:
            raise ValueError(f"no column that it can take matches {pattern!r}. {suggestion(pattern, schema)}")
        names += matches
    return list(dict.fromkeys(names))


def chosen_images(stage: Geometry, schema: Schema) -> list[str]:
    if not (images := images_in(schema)):
        raise ValueError("works on images, but load gives a table. Remove it.")
    patterns = several(stage.columns) if isinstance(stage, GridStage) else ()
    named = set[str]()
    for pattern in patterns:
        matches = [name for name in images if name == pattern or fnmatchcase(name, pattern)]
        if not matches:
            raise ValueError(f"no image matches {pattern!r}. {suggestion(pattern, images)}")
        named.update(matches)
    return [name for name in images if name in named or not patterns]


def _matches(pattern: str, schema: Schema) -> list[str]:
    """A glob never matches the id or the target, so that neither is scaled by accident."""
    return [name for name in schema if schema[name].role not in ("id", "target") and fnmatchcase(name, pattern)]


def _refusal(stage: ColumnStage, name: str, column: Column) -> str:
    if column.scaled and not column.shape:
        return f"cannot take column {name!r}, which has been scaled. Put this stage before the one that scales it."
    if column.kind == "text":
        remedy = stage.for_text or f"If it is numbers, set `types: {{{name}: number}}` in load."
        return f"cannot take column {name!r}, which holds text. {remedy}"
    return f"cannot take column {name!r}, which holds {'tensors' if column.shape else column.dtype}. Leave it out."


def as_one(columns: Schema) -> Column:
    """Describes the array that a value stage gets: a tensor as it is, or scalar columns as one vector."""
    first = next(iter(columns.values()))
    if first.shape:
        return first
    shared = first.range if len({column.range for column in columns.values()}) == 1 else None
    return Column(kind=first.kind, shape=(len(columns),), range=shared)


def blocks(names: list[str], schema: Schema) -> list[Schema]:
    """The columns that go through a value stage as one array: all scalars, and each tensor."""
    scalars = {name: schema[name] for name in names if not schema[name].shape}
    tensors = [{name: schema[name]} for name in names if schema[name].shape]
    return [scalars, *tensors] if scalars else tensors
