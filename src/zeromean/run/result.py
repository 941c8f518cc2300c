"""What a build returns."""

from dataclasses import dataclass, field
from typing import Any

from zeromean.record.manifest import Manifest
from zeromean.record.params import ParamsFile


@dataclass(frozen=True)
class Build:
    #: The build's folder or URL.
    path: str
    params: ParamsFile = field(repr=False)
    manifest: Manifest = field(repr=False)
    #: Whether the build that was there needed no work.
    up_to_date: bool = False
    #: How many files or table rows were decoded, how many came from the cache, and why the first did not.
    decoded: int = 0
    reused: int = 0
    reason: str = ""
    #: Files that hold no data.
    ignored: list[str] = field(default_factory=list, repr=False)
    #: After `apply`: how each column of the new data compares with train.
    rates: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def fitted(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By stage, column and name, as in `fitted["fit-stats"]["image"]["mean"]`. Of a repeated stage, the last."""
        return {stage.stage: stage.fitted for stage in self.params.stages if stage.fitted}

    @property
    def rows(self) -> dict[str, int]:
        return {name: split.rows for name, split in self.manifest.splits.items()}

    @property
    def parts(self) -> dict[str, list[str]]:
        return {split: [f"{self.path}/{name}" for name in self.manifest.parts(split)] for split in self.manifest.splits}
