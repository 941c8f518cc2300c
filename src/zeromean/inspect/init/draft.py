"""A pipeline with its reasons, and its YAML."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import yaml
from msgspec import structs

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.wording import one_line
from zeromean.inspect.scanning import Scan
from zeromean.routing.load import Load
from zeromean.run.faults import check_faults
from zeromean.run.held_out import HeldOutColumn

#: With fewer rows, a share of a tenth may well get none.
LEAST_TO_SPLIT = 20
_KEYWORDS = ("null", "none", "true", "false", "yes", "no", "on", "off", "inf", "nan")
_CURES = {
    "header": "the first line is a row; `names` gives the columns better names",
    "target": "what to predict, since a held-out file lacks it",
    "missing": "found among numbers: check that they mean a gap",
    "strip": "signs that stand beside numbers",
    "skip_last": "a row of totals",
    "nodata": "the usual mark of a missing pixel, which would swamp the mean and std",
    "frame": "some files hold several frames; `bands` reads a TIFF's pages as bands",
}


class Division(NamedTuple):
    """How to split rows that would leak into each other if each were split by its own hash."""

    #: Options of split, besides the shares.
    options: dict[str, Any]
    reason: str
    #: What the user must settle first.
    obstacle: str = ""
    #: The options of a `derive` that makes the column to split by.
    derive: dict[str, str] | None = None
    #: Columns of numbers that only name a group.
    unscaled: tuple[str, ...] = ()
    #: The columns that it goes by and that some rows lack. Only the user drops such rows.
    gappy: Sequence[str] = ()


class Draft:
    def __init__(self, load: Load) -> None:
        self.load, self._given = load, load
        #: What the survey found, a line each.
        self.facts: list[str] = []
        #: The YAML of each stage after load, with its comment.
        self.stages: list[tuple[str, str]] = []
        #: Options of write, besides the path and the format.
        self.write_options: dict[str, Any] = {}
        #: The column that marks rows as held out, which is neither a feature nor a target.
        self.split_column: HeldOutColumn | None = None
        #: The one that `split` follows. The column that it goes by is not a feature.
        self.division: Division | None = None
        self.dropped: list[str] = []
        self._reasons = {"path": "relative to this file"}

    @property
    def split_name(self) -> str | None:
        return self.split_column.name if self.split_column else None

    @property
    def unscaled(self) -> tuple[str, ...]:
        return self.division.unscaled if self.division else ()

    def features_among(self, names: Iterable[str]) -> list[str]:
        """Without those that are dropped, or that only serve to split."""
        options = self.division.options if self.division else {}
        others = {*self.dropped, options.get("group"), options.get("order")}
        return [name for name in names if name not in others]

    def set(self, option: str, value: object, reason: str) -> bool:
        """Sets an option of load, unless the user has. Returns whether that changed it."""
        if getattr(self.load, option) == value or (option != "path" and option in _changed(self._given)):
            return False
        self.load = structs.replace(self.load, **{option: value})
        self._reasons[option] = reason
        return True

    def take(self, cure: Mapping[str, Any] | None) -> bool:
        """Sets the options that an error asks for, each once only. Returns whether that changed load."""
        new = {option: value for option, value in (cure or {}).items() if option not in _changed(self.load)}
        for option, value in new.items():
            self.set(option, tuple(value) if isinstance(value, list) else value, _CURES.get(option, ""))
        return bool(new)

    def add(self, word: str, options: Mapping[str, Any] | None, reason: str) -> None:
        self.stages.append((f"- {word}: {_flow(options)}" if options else f"- {word}", reason))

    def add_split(self, splits: list[str], rows: int, divisions: Sequence[Division], stratify: bool = False) -> bool:
        """Returns whether train will be divided."""
        if "train" not in splits and len(splits) > 1:
            raise ZeromeanError(
                f"the data has the splits {listed(splits)}, but none to learn from.",
                "Give each its own path, and name one train: `--set 'load.path={train: ..., test: ...}'`.",
            )
        if self.split_column:
            for stage, options in self.split_column.stages().items():
                self.add(
                    stage, options, "the column marks the splits; if it is just a feature, give path as {train: ...}"
                )
            return True
        if "train" not in splits:
            self.set("path", {"train": self.load.path}, f"a fit needs train, and there is only {listed(splits)}")
        elif rows >= LEAST_TO_SPLIT and splits in (["train"], ["train", "test"]):
            shares: dict[str, Any] = {"train": 0.9, "validation": 0.1}
            shares |= {} if "test" in splits else {"train": 0.8, "test": 0.1}
            if divisions:
                return self._add_division(shares, divisions, stratify)
            reason = "every class gets its share" if stratify else "by a hash, so no row moves when data is added"
            self.add("split", shares | ({"stratify": True} if stratify else {}), reason)
            return True
        elif len(splits) == 1:
            self.stages.append(("# - split: {train: 0.8, validation: 0.1, test: 0.1}", "once there are more rows"))
        return False

    def _add_division(self, shares: dict[str, Any], divisions: Sequence[Division], stratify: bool) -> bool:
        """With a choice or an obstacle, the lines are comments: no split is better than one that leaks."""
        is_settled = len(divisions) == 1 and not (divisions[0].obstacle or divisions[0].gappy)
        start = "-" if is_settled else "# -"
        for division in divisions:
            if division.gappy:
                keep = " and ".join(f"not missing(`{name}`)" for name in division.gappy)
                self.stages.append((f"# - filter: {_flow({'keep': keep})}", "the next split has no place for the rest"))
            if division.derive:
                self.stages.append((f"{start} derive: {_flow(division.derive)}", "one number to order the rows by"))
            options = shares | division.options
            if stratify and "group" in options:
                options["stratify"] = True
            reason = division.reason + (f"; {division.obstacle}" if division.obstacle else "")
            self.stages.append((f"{start} split: {_flow(options)}", reason))
        if is_settled:
            self.division = divisions[0]
        else:
            if all("order" in division.options for division in divisions):
                self.stages.append((f"# - split: {_flow(shares)}", "by a hash, if the rows are no time series"))
            self.facts.append("nothing is held out yet: choose a `split` among the comments below")
        return is_settled

    def drop_empty(self, names: list[str]) -> None:
        self.dropped = names
        if names:
            self.add("drop", {"columns": names}, "empty in all of train, so nothing can be learned of them")

    def add_scaling(self) -> None:
        chosen = {"except": self.unscaled} if self.unscaled else {}
        self.add("fit-stats", chosen, "mean and std, from train alone")
        self.add("normalize", {"method": "z-score", **chosen}, "(x - mean) / std; or min-max, robust, max-abs")

    def skip_faults(self, scan: Scan[Any]) -> None:
        """Unusable files are skipped, in plain sight. If most are, an option is wrong instead.

        Only the user leaves out a sound picture, since its label, mask or boxes may be meant otherwise.
        """
        if not scan.job.faults:
            return
        share, (_, first) = len(scan.job.faults) / scan.job.count, scan.job.faults[0]
        if share <= 0.5 and all(fault.is_unusable for _, fault in scan.job.faults):
            self.set("on_error", "skip", f"{len(scan.job.faults):,} bad, such as {first.place()!r}: {first.fact}")
            self.set(
                "max_skipped", max(math.floor(share * 100 + 1) / 100, self.load.max_skipped), f"{share:.1%} is bad"
            )
            self.facts.append(f"{len(scan.job.faults):,} cannot be used, and will be skipped")
        check_faults(scan.job, self.load)

    def yaml(self) -> str:
        lines = [*(f"# {one_line(fact)}" for fact in self.facts), "#"]
        lines += ["# `zeromean check` shows what this does, and `zeromean stages` lists every option.", "stages:"]
        rows = [("- load:", ""), *self._load_options(), *self.stages]
        width = max(len(text) for text, _ in rows if len(text) < 60)
        lines += [f"  {text:{width}}  # {one_line(reason)}" if reason else f"  {text}" for text, reason in rows]
        return "\n".join(lines) + "\n"

    def _load_options(self) -> Iterator[tuple[str, str]]:
        for option in _changed(self.load):
            yield f"    {option.replace('_', '-')}: {_flow(getattr(self.load, option))}", self._reasons.get(option, "")


def _changed(load: Load) -> list[str]:
    usual = Load(path="")
    return [field.name for field in structs.fields(Load) if getattr(load, field.name) != getattr(usual, field.name)]


def _flow(value: Any) -> str:
    """YAML on one line. Text that could be read as anything else gets quotes."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[A-Za-z/][\w./-]*", value, re.ASCII) and value.lower() not in _KEYWORDS:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=value.isprintable(), width=1 << 30).rstrip("\n")
