"""`zeromean verify --rebuild`: makes a build again, with no cache, and compares the two."""

from dataclasses import replace

from msgspec import structs

from zeromean.engines import Runner
from zeromean.publish import claim
from zeromean.record import files
from zeromean.record.differences import differences
from zeromean.record.manifest import Manifest
from zeromean.routing.pipeline import Pipeline
from zeromean.run import build as building
from zeromean.run import integrity
from zeromean.run.job import SavedFit
from zeromean.system import storage


def against_fresh(
    path: str, manifest: Manifest, pipeline: Pipeline, saved: SavedFit | None, engine: Runner
) -> list[str]:
    """Lists the differences. `path` may hold just a build's two JSON files. If it has parts, they are checked too."""
    # The work folder of the pipeline's own build has room, every worker reaches it, and the next run clears it.
    with claim(storage.resolve(pipeline.base, pipeline.write.path)) as target:
        fresh = f"{target.scratch}/fresh"
        write = pipeline.entries[-1]._replace(stage=structs.replace(pipeline.write, path=fresh))
        building.build(replace(pipeline, entries=(*pipeline.entries[:-1], write), cache=False), engine, saved)
        found = differences(path, fresh)
    present = set(storage.at(path).walk(path)) - {files.PARAMS}  # git may have changed its line ends
    has_parts = any(name in present for name, file in manifest.outputs.items() if file.rows is not None)
    return found + (integrity.problems(path, manifest, engine) if has_parts else [])
