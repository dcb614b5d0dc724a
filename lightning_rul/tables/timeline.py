"""Which unit each row belongs to, and when it was taken."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.schema import ROW_ORDER, Schema, TimeUnit
from lightning_rul.tables.sources import FILE
from lightning_rul.tables.values import is_dates, to_dates, to_numbers, to_text

SECONDS: dict[TimeUnit, int] = {
    "weeks": 604_800,
    "days": 86_400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}


@dataclass(frozen=True)
class Timeline:
    """A table's N distinct rows, by unit and then by time."""

    table: pd.DataFrame
    schema: Schema  # with what the table showed
    rows: np.ndarray  # [N] positions in the table
    unit: np.ndarray  # [N] indices into `units`
    units: list[str]
    time: np.ndarray  # [N] float64; dates count in the schema's `time_unit`
    starts: np.ndarray  # [N] True where a unit begins, or its time starts again

    def numbers(self, column: str) -> np.ndarray:
        """[N] A column as float64."""
        return to_numbers(self.table[column], self.table.attrs["decimal"])[self.rows]

    def typed_unit(self, rows: np.ndarray) -> np.ndarray:
        """The unit of `rows` as the user gave it: a DataFrame's numbers stay numbers."""
        column = self.table.get(self.schema.unit_column)
        if column is not None and pd.api.types.is_integer_dtype(column) and FILE not in self.table:
            return column.to_numpy()[self.rows[rows]]
        return np.array(self.units, dtype=object)[self.unit[rows]]

    def typed_time(self, rows: np.ndarray) -> np.ndarray:
        """The time of `rows` as the user gave it."""
        column = self.schema.time_column
        return (
            self.time[rows].astype(int)
            if column == ROW_ORDER
            else self.table[column].to_numpy()[self.rows[rows]]
        )

    def place(self, row: int) -> str:
        """Words that lead the user to `row`."""
        return f"unit {self.units[self.unit[row]]} at time {self.typed_time(np.array([row]))[0]}"

    def in_unit(self, time_unit: TimeUnit) -> "Timeline":
        """This timeline of dates, counted in another unit."""
        factor = SECONDS[self.schema.time_unit or "seconds"] / SECONDS[time_unit]
        return replace(
            self, time=self.time * factor, schema=replace(self.schema, time_unit=time_unit)
        )


def read_timeline(table: pd.DataFrame, schema: Schema) -> Timeline:
    """Find the unit and time columns, sort the rows, and drop exact copies."""
    columns = [name for name in table.columns.tolist() if name != FILE]
    unit_column = names.choose("unit", schema.unit_column, columns)
    by_rows = schema.time_column == ROW_ORDER and ROW_ORDER not in columns
    time_column = None if by_rows else names.choose("time", schema.time_column, columns)
    if time_column:
        time, schema = _times(table, time_column, schema)
        unit, units = _units(table, unit_column, time)
    else:
        unit, units = _units(table, unit_column, None)
        if not by_rows:
            _refuse_unnamed_time(
                table[[name for name in columns if name != unit_column]], unit, schema
            )
        time = pd.Series(unit).groupby(unit).cumcount().to_numpy(float) + 1
    schema = replace(schema, unit_column=unit_column, time_column=time_column or ROW_ORDER)
    rows, restarts = _order(table, unit, time, resets=schema.time_is_age is not False)
    unit = unit[rows]
    timeline = Timeline(
        table, schema, rows, unit, units, time[rows], restarts | (np.diff(unit, prepend=-1) != 0)
    )
    if len(again := np.flatnonzero(~timeline.starts[1:] & (np.diff(timeline.time) == 0))):
        raise UserError(
            f"There are two different rows for {timeline.place(again[0])}. "
            "Keep one or, if they come from two machines, give each its own name."
        )
    return timeline


def _times(table: pd.DataFrame, name: str, schema: Schema) -> tuple[np.ndarray, Schema]:
    column = table[name]
    if pd.api.types.is_timedelta64_dtype(column):
        schema = replace(schema, time_unit=schema.time_unit or "hours")
        time = column.dt.total_seconds().to_numpy(float) / SECONDS[schema.time_unit or "hours"]
    elif is_dates(column):
        dates, day_first = to_dates(column, schema.day_first)
        seconds = (dates - dates.min()).dt.total_seconds().to_numpy(float)
        # Whole days may still be an hour off, where the clocks changed.
        daily = (np.abs((seconds + 43_200) % 86_400 - 43_200) <= 3600).mean() > 0.5
        time_unit = schema.time_unit or ("days" if daily and np.nanmax(seconds) > 3600 else "hours")
        time, schema = (
            seconds / SECONDS[time_unit],
            replace(schema, time_unit=time_unit, day_first=day_first),
        )
        require(
            not schema.time_is_age, f"The column {name} holds dates, but ages are expected in it."
        )
        schema = replace(schema, time_is_age=False)
    else:
        require(
            schema.time_unit is None,
            f"The column {name} must hold dates, as time counts in {schema.time_unit}.",
        )
        time = to_numbers(column, table.attrs["decimal"])
    if (missing := np.isnan(time)).any():
        cell = column.iloc[missing.argmax()]
        found = "nothing" if pd.isna(cell) else repr(str(cell))
        raise UserError(
            f"Data row {missing.argmax() + 1} has {found} in the time column {name}. Mend or remove it."
        )
    return time, schema


def _units(
    table: pd.DataFrame, name: str | None, time: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """Each row's unit, as an index into the names in their natural order."""
    if name:
        text = to_text(table[name])
        if (missing := pd.isna(text.to_numpy())).any():
            raise UserError(
                f"Data row {missing.argmax() + 1} has nothing in the unit column {name}. Fill it in."
            )
        if FILE in table:
            text = _apart_by_file(text, table, time)
    else:
        text = table[FILE] if FILE in table else _unnamed_units(table, time)
    codes, found = pd.factorize(text.to_numpy())
    if totals := names.usual("summary", found[np.bincount(codes) == 1]):
        raise UserError(
            f"Data row {(text == totals[0]).argmax() + 1}, {totals[0]}, sums up the others. Remove it."
        )
    order = sorted(range(len(found)), key=lambda index: names.natural(found[index]))
    return np.argsort(order)[codes], found[order].tolist()


def _apart_by_file(unit: pd.Series, table: pd.DataFrame, time: np.ndarray | None) -> pd.Series:
    """Names that start again in each file, each with its file's name before it.

    Two records are of two machines only if they run side by side and differ. Exports of one machine follow each
    other, or repeat its rows.
    """
    file = table[FILE]
    spans = pd.DataFrame({"unit": unit, "file": file, "time": 0 if time is None else time})
    spans = (
        spans.groupby(["unit", "file"])["time"]
        .agg(["min", "max"])
        .reset_index()
        .sort_values(["unit", "min"])
    )
    repeated = spans[spans["unit"].duplicated(keep=False)]
    if repeated.empty:
        return unit
    before = repeated.groupby("unit")[["min", "max"]].shift()
    shared = np.minimum(repeated["max"], before["max"]) - repeated["min"]
    shorter = np.minimum(repeated["max"] - repeated["min"], before["max"] - before["min"])
    rows = pd.DataFrame(
        {"unit": unit, "time": file.groupby([unit, file]).cumcount() if time is None else time}
    )
    again = rows.duplicated() & ~rows.assign(file=file).duplicated()
    copies = table[_content(table)].duplicated()[again]
    first, second = repeated.iloc[0], repeated.iloc[1]
    require(
        (shared >= shorter / 2).any() and copies.sum() <= len(copies) / 2,
        f"Unit {first['unit']} is in the files {first['file']} and {second['file']}, at different times or with the "
        "same rows. If that is one machine, join the files into one. If not, give each machine its own name.",
    )
    return file.astype(object) + "/" + unit


def _content(table: pd.DataFrame) -> list[str]:
    """The columns in which two copies of a row agree."""
    return [name for name in table if name != FILE and not name.casefold().startswith("unnamed")]


def _unnamed_units(table: pd.DataFrame, time: np.ndarray | None) -> pd.Series:
    """Without a unit column, a new unit begins where the time starts again."""
    labels = [name for name in table if _is_label(table[name])]
    if time is None:
        require(
            not labels,
            f"Which column names the unit? Give --data.unit_column, perhaps {' or '.join(labels[:3])}.",
        )
        return pd.Series(table.attrs.get("name", "1"), table.index)
    pairs = pd.DataFrame({"time": time})
    if not pairs.duplicated().any():  # one machine, or several that were read at different moments
        labels = [name for name in labels if not pd.api.types.is_numeric_dtype(table[name])]
    able = [name for name in labels if pairs.assign(unit=table[name]).duplicated().mean() < 0.01]
    require(
        not able,
        f"Which column names the unit? Give --data.unit_column, perhaps {' or '.join(able[:3])}.",
    )
    if not pairs.duplicated().any():
        return pd.Series(table.attrs.get("name", "1"), table.index)
    falls = np.diff(time, prepend=time[0]) < 0
    require(
        falls.any() and (time[falls] <= time.min() + 0.05 * np.ptp(time)).all(),
        "Times repeat, but no column names the unit. Add such a column, or name it with --data.unit_column.",
    )
    return pd.Series(falls.cumsum() + 1).astype(str)


def _is_label(column: pd.Series) -> bool:
    """Whether `column` could name units: text or whole numbers, with several rows for each value, and no counter."""
    whole = not pd.api.types.is_float_dtype(column) or (column.dropna() % 1 == 0).all()
    counter = names.usual("time", [str(column.name)]) or names.usual("rul", [str(column.name)])
    return bool(whole and not counter and 1 < column.nunique() <= len(column) / 3)


def _refuse_unnamed_time(table: pd.DataFrame, unit: np.ndarray, schema: Schema) -> None:
    """Row order stands for time only if no column could."""
    able = []
    for name in table.columns.difference(
        [*names.usual("rul", table.columns), schema.rul_column or ""], sort=False
    ):
        values = pd.Series(to_numbers(table[name], table.attrs["decimal"]))
        counts = (values % 1 == 0).all() and not pd.DataFrame(
            {"unit": unit, "value": values}
        ).duplicated().any()
        if (
            is_dates(table[name])
            or counts
            or (values.groupby(unit).diff().dropna() > 0).agg(lambda s: s.all() and len(s))
        ):
            able.append(name)
    require(
        not able,
        f"Which column is the time? Give --data.time_column, perhaps {' or '.join(able[:3])}. "
        f"If only the order of the rows tells it, give --data.time_column {ROW_ORDER}.",
    )


def _order(
    table: pd.DataFrame, unit: np.ndarray, time: np.ndarray, resets: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order, and where among them a unit's time starts again, if it is a time that `resets`."""
    rows, restarts = np.lexsort((time, unit)), np.zeros(len(table), bool)
    same = (np.diff(unit[rows]) == 0) & (np.diff(time[rows]) == 0)
    if same.any():
        involved = np.unique(np.concatenate([rows[1:][same], rows[:-1][same]]))
        content = table.iloc[involved][_content(table)]
        rows = rows[
            ~np.isin(rows, involved[content.assign(**{"(unit)": unit[involved]}).duplicated()])
        ]
    owner = unit[rows]
    falls = np.bincount(
        owner[1:][(np.diff(owner) == 0) & (np.diff(rows) < 0)], minlength=owner[-1] + 1
    )
    for index in np.flatnonzero(falls * resets):  # the units whose rows are not in the file's order
        span = slice(*np.searchsorted(owner, [index, index + 1]))
        own = np.sort(rows[span])
        # In the file's order, each life must rise from the unit's earliest times, for longer than chance would.
        first = np.append(0, np.flatnonzero(np.diff(time[own]) <= 0) + 1)
        least = 3 if (np.diff(time[rows[span]]) == 0).any() else 8
        if np.diff([*first, len(own)]).min() >= least and np.ptp(time[own][first]) <= 0.05 * np.ptp(
            time[own]
        ):
            rows[span], restarts[own[first[1:]]] = own, True
    return rows, restarts[rows]
