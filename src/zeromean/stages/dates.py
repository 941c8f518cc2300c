from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta, field

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import BadValues
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Names, Params, TableStage, about, several
from zeromean.core.summary import Collector

if TYPE_CHECKING:
    from zeromean.dates import DateEvidence, Times

# Spelled out twice, since an option's type must be one plain list of words.
Cyclic: TypeAlias = Literal["quarter", "month", "week", "day", "weekday", "yearday", "hour", "minute", "second"]
Part: TypeAlias = Literal[
    "year", "quarter", "month", "week", "day", "weekday", "yearday", "hour", "minute", "second", "timestamp"
]
_USUAL_PARTS: tuple[Part, ...] = ("year", "month", "day", "weekday", "hour")
#: The `zone` under which each time stays as it was written, whatever its offset.
_LOCAL = "local"


@dataclass(frozen=True)
class _Evidence(Collector):
    formats: tuple[str, ...]

    def collect(self, batch: Batch, names: tuple[str, ...]) -> "DateEvidence":
        from zeromean.dates import DateEvidence

        [name] = names
        return DateEvidence.of(batch.columns[name], self.formats, batch.valid.get(name))


class Dates(TableStage, frozen=True):
    """Add the parts of dates as columns, such as `NAME_month`. The date column stays, but is no longer a feature."""

    columns: Annotated[Names, about("The date columns, as names or globs. Required.")] = None
    parts_: Annotated[
        Part | tuple[Part, ...] | None,
        about("By default year, month, day, weekday (Monday is 0) and hour. `timestamp` is seconds since 1970."),
    ] = field(default=None, name="parts")
    cyclic: Annotated[
        Cyclic | tuple[Cyclic, ...], about("Parts to add as a sine and a cosine, such as `NAME_hour_sin`.")
    ] = ()
    format: Annotated[
        Names, about("One or more strftime formats, such as '%d/%m/%Y'. By default inferred from train.")
    ] = None
    zone: Annotated[
        str | None,
        about("The time zone to convert to, such as Europe/Berlin. `local` converts nothing. By default train's."),
    ] = None
    first_year: Annotated[
        Annotated[int, Meta(ge=1, le=9900)] | None,
        about("Two-digit years lie in the 100 years from this one. By default 1969; required if train has 40 to 68."),
    ] = None

    def __post_init__(self) -> None:
        from zeromean.dates import check_format, check_zone

        if not self.columns:
            raise ValueError("needs `columns`, as in `dates: {columns: sold}`.")
        if not (self._parts or self.cyclic):
            raise ValueError("would add nothing. Give `parts` or `cyclic`.")
        for format in several(self.format):
            check_format(format)
        if self.zone not in (None, _LOCAL):
            check_zone(str(self.zone))

    @property
    def _parts(self) -> tuple[str, ...]:
        return _USUAL_PARTS if self.parts_ is None and not self.cyclic else several(self.parts_)

    def accepts(self, column: Column) -> bool:
        is_date = column.kind in ("text", "number") or column.dtype.startswith(("date", "timestamp"))
        return is_date and not column.shape and not column.scaled

    def needs(self, column: Column) -> Collector:
        return _Evidence(several(self.format))

    def fit(self, summary: "DateEvidence") -> Params:
        formats = list(several(self.format)) or summary.formats()
        fitted = {"formats": formats, "zone": self.zone or summary.zone()}
        if any("%y" in format for format in formats):
            return fitted | {"first-year": self.first_year or summary.first_year(formats)}
        return fitted

    def outputs_are_known(self) -> bool:
        return True

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        [(name, column)] = columns.items()
        # As features, the parts of a target would leak it.
        number = Column(kind="number", role="target" if column.role == "target" else "feature", gaps=True)
        outputs = {name: column.but(role="key") if column.role == "feature" else column}
        for part in self._parts:
            outputs[f"{name}_{part}"] = number if part == "timestamp" else number.but(dtype="int64")
        for part in several(self.cyclic):
            outputs |= dict.fromkeys([f"{name}_{part}_sin", f"{name}_{part}_cos"], number.but(scaled=True))
        return outputs

    def apply(self, batch: Batch, formats: list[str], zone: str | None) -> Batch:
        from zeromean.dates import read_dates
        from zeromean.dates.parts import Calendar, circle

        [(name, cells)] = batch.columns.items()
        times = read_dates(cells, formats, batch.valid.get(name), self.first_year)
        calendar = Calendar(np.where(times.present, _clock(times, zone), 0))
        present = None if times.present.all() else times.present
        columns: dict[str, Cells] = {name: cells}
        for part in self._parts:
            if part == "timestamp":
                columns[f"{name}_{part}"] = times.seconds(None if zone == _LOCAL else zone)
            else:
                columns[f"{name}_{part}"] = arrow.from_numpy(calendar.part(part).astype(np.int64), present)
        for part in several(self.cyclic):
            steps = calendar.part(part)
            for function, table in zip(("sin", "cos"), circle(part), strict=True):
                columns[f"{name}_{part}_{function}"] = np.where(times.present, table[steps], np.nan)
        return Batch(columns, batch.valid)

    def formula(self) -> str:
        cyclic = [f"the sine and cosine of the {part}" for part in several(self.cyclic)]
        return f"add {', '.join([*self._parts, *cyclic])}"


def _clock(times: "Times", zone: str | None) -> Array:
    if zone is None and times.has_offset.any():
        remedy = "Give local times with no offset, or set the `zone` that train's times are in."
        raise BadValues(0, "holds a time with a zone, but train's times name none.", remedy)
    return times.clock if zone is None or zone == _LOCAL else times.clock_in(zone)
