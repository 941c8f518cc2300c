"""From loaded rows to written parts: split, fit, shuffle, write."""

from collections.abc import Sequence
from dataclasses import dataclass

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Engine, Source
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.publish import Target
from zeromean.record.manifest import File, Listed, Split
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.shuffle import Shuffle
from zeromean.run import census, fitting, space, splitting, writing
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider
from zeromean.run.opening import SavedFit, planned
from zeromean.run.shuffling import shuffle


@dataclass(frozen=True)
class Made:
    params: ParamsFile
    parts: dict[str, File]
    splits: dict[str, Split]
    duplicates: Listed
    notes: list[str]


def check_splits(pipeline: Pipeline, current: Plan, names: Sequence[str]) -> None:
    """`names` are the splits that load gives."""
    if divider := Divider.of(pipeline, current.loaded):
        divider.check_names(names)
    if "train" not in names and any(step.wave and step.at for step in current.steps):
        raise ZeromeanError(
            f"{pipeline.entries[0]}: fits come from the split train, but there is only {listed(names)}.\n"
            "  Name one train, as in `path: {train: ...}`, or keep an earlier fit with `params`."
        )


def make(
    pipeline: Pipeline,
    source: Source,
    splits: dict[str, list[Rows]],
    size: tuple[int, int],
    saved: SavedFit | None,
    engine: Engine,
    target: Target,
) -> Made:
    """`size` is that of the loaded images."""
    if not any(splits.values()):
        raise ZeromeanError(f"{pipeline.entries[0]}: the input has no rows. Check the path and the options.")
    conform, lacking = source.conformer(), dict(source.lacking)
    current = planned(pipeline, source.schema, saved, profiled="train" in splits)
    if saved and (unfitted := [name for step in current.ready for name in step.names]):
        raise ZeromeanError(f"the saved fit has nothing for {listed(unfitted)}. Give load the types that it had.")
    if divider := Divider.of(pipeline, current.loaded):
        divided = splitting.divide(splits.pop("train"), divider, conform, engine, target.scratch)
        lacking |= dict.fromkeys(divided, lacking.get("train", set()))
        splits = divided | splits
    if current.fit_passes and not splits["train"]:
        raise ZeromeanError("the split train has no rows to learn from. Add data, or give it a larger share.")
    notes = [
        *source.notes,
        *(
            f"the split {name} has no rows: raise its share or try another `seed`"
            for name, pieces in splits.items()
            if not pieces
        ),
    ]
    splits = {name: pieces for name, pieces in splits.items() if pieces}

    current = fitting.fit(pipeline, current, splits.get("train", []), conform, engine)
    _check_integers(current)
    if saved and saved.inspect:
        saved.inspect(splits["train"], conform)
        splits, lacking = {"": splits["train"]}, {"": lacking.get("train", set())}
    duplicates = census.duplicates(splits, conform, engine) if source.has_samples else Listed(0, [])
    steps = current.steps
    if current.reshapes:
        splits, steps, size = writing.reshape(splits, steps, conform, engine, target.scratch)
    classes = census.classes(splits, source.schema, conform, engine) if source.has_samples else {}
    if order := pipeline.find(Shuffle):
        splits = {
            name: shuffle(pieces, order.seed, name, conform, engine, target.scratch) for name, pieces in splits.items()
        }

    output = Output(pipeline.write, space.sized(current.written, size))
    rows = {name: sum(each.length for each in pieces) for name, pieces in splits.items()}
    space.check_room({target.staging: space.output_bytes(output, current.loaded, sum(rows.values()))})
    parts = writing.write_parts(splits, lacking, conform, steps, output, target.staging, engine)
    train_rows = saved.params.train_rows if saved else rows.get("train", 0)
    params = ParamsFile.of(pipeline, current, output.schema, source.found, train_rows)
    return Made(params, parts, {name: Split(rows[name], classes.get(name, {})) for name in rows}, duplicates, notes)


def _check_integers(current: Plan) -> None:
    """A column that keeps its units must keep its digits too."""
    for name, profile in current.fits.get(0, {}).items():
        loaded, written = current.loaded[name], current.written.get(name)
        as_float = written and written.dtype == "float64" and not written.scaled and loaded.dtype.endswith("int64")
        if as_float and max(-(profile["min"] or 0), profile["max"] or 0) >= 2**53:
            raise ZeromeanError(
                f"column {name!r} holds integers too large for float64, in which stages compute.\n"
                "  Leave it out of their `columns`, or make it the `id` or text in load."
            )
