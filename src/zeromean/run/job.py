"""A `Job` is the state that the passes of one run share. Opening one checks the pipeline against the input."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from zeromean.core.errors import Mistakes, OptionError, ZeromeanError, listed
from zeromean.core.schema import Schema
from zeromean.core.source import Context, Fault, Findings, Peek, Piece, Source
from zeromean.engines import Runner
from zeromean.plan.passes import Pass, applying_passes, building_passes
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits, Step
from zeromean.readers import open_source
from zeromean.record.comparison import Comparison
from zeromean.record.manifest import File, Listed, Split
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.run.cache import Cache, CachedPiece
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider
from zeromean.system import storage


@dataclass(frozen=True)
class SavedFit:
    """An earlier fit, which a run uses in place of learning."""

    params: ParamsFile
    fits: Fits
    #: For `apply`: all input is one split, and every row is kept.
    applies: bool = False


@dataclass
class Job:
    """Each pass takes the rows as the last one left them, and adds what it found."""

    pipeline: Pipeline
    source: Source
    #: Replaced whenever more is known of the schema or the fits.
    plan: Plan
    engine: Runner
    #: The folder for temporary files.
    scratch: str
    cache: Cache
    #: The folder in which the build is put together before it is published.
    staging: str = ""
    saved: SavedFit | None = None
    #: What decoding the first files showed.
    first_look: Peek = field(default_factory=lambda: Peek({}, None))
    #: A limit on the rows of one task of a fit. The conformance kit lowers it, so that even a few are merged.
    most_task_bytes: float = math.inf

    #: The rows of each split, as the last pass left them.
    splits: dict[str, list[Rows]] = field(default_factory=dict)
    #: The stored rows hold the results of the stages before this index, and of the early ones.
    computed: int = 0
    #: Each tensor's shape without its channels. None while they may still differ between rows.
    sizes: dict[str, tuple[int, ...]] | None = None
    #: By split: what goes before a file's name in a message, and the rows that each stage dropped.
    folders: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, dict[str, int]] = field(default_factory=dict)
    #: Bad files and rows, each with its split.
    faults: list[tuple[str, Fault]] = field(default_factory=list)
    #: The rows of the input, bad ones too. Of those, how many were parsed or decoded, and how many were cached.
    count: int = 0
    decoded: int = 0
    reused: int = 0

    #: For each piece of files, its key and the hashes of its files. None until they are hashed or decoded.
    hashes: list[tuple[str, bytes]] | None = None
    #: What `decode` cut the rows into, and what the cache must keep.
    file_pieces: list[Any] = field(default_factory=list)
    cached: list[CachedPiece] = field(default_factory=list)
    #: The keys of the table's pieces, and what became of its rows before any was decoded.
    table_keys: list[object] = field(default_factory=list)

    #: For the record of the build.
    notes: list[str] = field(default_factory=list)
    duplicates: Listed = field(default_factory=lambda: Listed(0, []))
    split_records: defaultdict[str, Split] = field(default_factory=lambda: defaultdict(lambda: Split(rows=0)))
    comparison: Comparison | None = None
    parts: dict[str, File] = field(default_factory=dict)

    @property
    def applies(self) -> bool:
        return self.saved is not None and self.saved.applies

    def lacking(self, split: str) -> set[str]:
        """The columns that a split does not have, such as the target of a test file."""
        return set(self.source.lacking.get(split, ()))

    def is_fitted_on(self, split: str) -> bool:
        return split == "train" and not self.saved

    def passes(self) -> list[Pass]:
        derive = applying_passes if self.applies else building_passes
        return derive(self.pipeline, self.plan, has_files=bool(self.source.file_columns))

    def planned(self, schema: Schema) -> Plan:
        """The plan for these loaded columns, before anything is learned."""
        has_train = not self.splits or "train" in self.splits
        is_same_schema = list(schema.items()) == list(self.plan.loaded.items())  # the order counts too
        if has_train and is_same_schema and not any(step.learns and step.fitted for step in self.plan.steps):
            return self.plan
        return plan(
            self.pipeline, schema, self.saved.fits if self.saved else None, profiled=has_train and not self.saved
        )

    @property
    def remaining(self) -> list[Step]:
        """The steps whose results the stored rows do not hold."""
        return [step for step in self.plan.steps if step.stage_index >= self.computed]


def open_job(pipeline: Pipeline, engine: Runner, scratch: str, saved: SavedFit | None = None) -> Job:
    """Opens the input, and raises every error that can be known before all of it is read. `check` ends here."""
    target = storage.resolve(pipeline.base, pipeline.write.path)
    inputs = (storage.resolve(pipeline.base, path) for path in pipeline.load.paths)
    if not pipeline.frames and any(storage.lies_in(path, target) for path in inputs):
        fact = f"the input lies in {storage.shown(target)}, which the build would replace."
        raise ZeromeanError(fact, "Write somewhere else.", place=str(pipeline.entries[-1]))
    context = Context(pipeline.base, scratch, engine, (target,), output=target, frames=pipeline.frames)
    if saved:
        context = _expecting(context, pipeline, saved)
    try:
        job = job_for(pipeline, open_source(pipeline.load, context), engine, scratch, saved)
        if not job.source.pieces:
            job.source.cut()
    except ZeromeanError as error:
        mistakes = error.errors if isinstance(error, Mistakes) else [error]
        for mistake in mistakes:
            if isinstance(mistake, OptionError):
                mistake.place = str(pipeline.entries[0])
        raise
    _check_splits(job)
    return job


def job_for(pipeline: Pipeline, source: Source, engine: Runner, scratch: str, saved: SavedFit | None = None) -> Job:
    """A job for a source that is open already. Its cache is in `scratch`, until a build gives it a lasting one."""
    first_look = Peek({}, None)
    if source.file_columns:
        from zeromean.readers.decoding.peek import peek

        first_look = peek(source, pipeline.load, engine)
    loaded = saved.params.loaded if saved else source.schema
    try:
        first_plan = plan(pipeline, loaded, saved.fits if saved else None, profiled=not saved)
    except ZeromeanError:
        if not source.may_gain_columns:
            raise
        # A stage may name a column that only later rows have.
        source.cut()
        source.schema = source.propose(list(engine.map("look", _findings_of, source.pieces)))
        first_plan = plan(pipeline, source.schema)
    Divider.of(pipeline, first_plan)  # for its checks
    return Job(pipeline, source, first_plan, engine, scratch, Cache(f"{scratch}/cache", ""), "", saved, first_look)


def _findings_of(piece: Piece) -> Findings:
    findings = Findings()
    for _ in piece.read(findings):
        pass
    return findings


def _expecting(context: Context, pipeline: Pipeline, saved: SavedFit) -> Context:
    """Tells the readers which columns, types and categories the saved fit expects."""
    fitted = plan(pipeline, saved.params.loaded, saved.fits, profiled=False)
    return replace(
        context,
        expected=saved.params.loaded,
        required=frozenset(fitted.reads(choosing=not saved.applies)),
        categories=fitted.spellings,
        found=saved.params.stages[0].found,
        without_gaps=fitted.without_gaps(saved.params.train_rows),
        one_split=saved.applies,
    )


def _check_splits(job: Job) -> None:
    names = list(dict.fromkeys(piece.split for piece in job.source.pieces))
    if divider := Divider.of(job.pipeline, job.plan):
        divider.check_names(names)
    if "train" not in names and any(step.sweep and step.stage_index for step in job.plan.steps):
        raise ZeromeanError(
            f"fits come from the split train, but there is only {listed(names)}.",
            "Name one train, as in `path: {train: ...}`, or keep an earlier fit with `params`.",
            place=str(job.pipeline.entries[0]),
        )
