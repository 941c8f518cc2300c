"""What a build returns."""

from dataclasses import dataclass, field
from typing import Any

from zeromean.core import notebook
from zeromean.core.errors import listed
from zeromean.core.wording import counted
from zeromean.record.comparison import Comparison
from zeromean.record.manifest import Manifest
from zeromean.record.overview import fitted_table
from zeromean.record.params import ParamsFile
from zeromean.system import storage


@dataclass(frozen=True)
class Build:
    """What `zeromean.build` returns.

    Attributes:
        path: The build's folder or URL, which `Dataset` and `Transform.load` take.
        params: The content of params.json.
        manifest: The content of manifest.json.
        up_to_date: Whether the build that was there needed no work.

    >>> import pandas as pd, zeromean
    >>> homes = pd.DataFrame({"area": [50.0, 150.0]})
    >>> built = zeromean.build([{"load": {"path": homes}}, "fit-stats", {"write": {"path": "homes"}}])
    >>> built.rows, len(built.parts["train"]), built.fitted["fit-stats"]["area"]["mean"]
    ({'train': 2}, 1, 100.0)
    """

    path: str
    params: ParamsFile = field(repr=False)
    manifest: Manifest = field(repr=False)
    up_to_date: bool = False
    #: How many files or table rows were decoded, how many came from the cache, and why any had to be decoded.
    decoded: int = 0
    reused: int = 0
    reason: str = ""
    #: The files in the input that were passed over, since they hold no data.
    ignored: list[str] = field(default_factory=list, repr=False)
    #: After `apply`: how each column of the new data compares with train.
    comparison: Comparison | None = field(default=None, repr=False)

    def _repr_html_(self) -> str:
        """The splits, what was fitted and the notes, for a notebook."""
        splits = [("split", "rows", "classes", "dropped")]
        for name, split in self.manifest.splits.items():
            dropped = ", ".join(f"{count:,} by {word}" for word, count in split.dropped.items())
            splits.append((name, f"{split.rows:,}", listed(split.classes), dropped))
        findings = (("skipped", self.manifest.skipped.count), ("duplicates", self.manifest.duplicates.count))
        notes = [(f"{label}: {count:,}, listed in the manifest",) for label, count in findings if count]
        notes += [(note,) for note in self.manifest.notes]
        title = f"{storage.shown(self.path)}: {counted(len(self.params.written), 'column')}"
        return notebook.card("Build", title, [splits, fitted_table(self.params), [("notes",), *notes] if notes else []])

    @property
    def fitted(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By stage, column and name, as in `fitted["fit-stats"]["image"]["mean"]`. Of a repeated stage, the last."""
        return self.params.fitted

    @property
    def rows(self) -> dict[str, int]:
        """The number of rows in each split."""
        return {name: split.rows for name, split in self.manifest.splits.items()}

    @property
    def parts(self) -> dict[str, list[str]]:
        """The paths of each split's data files."""
        return {split: [f"{self.path}/{name}" for name in self.manifest.parts(split)] for split in self.manifest.splits}
