"""What each series of a stream is: which machine's, and which column of the table to be."""

import re

import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables.origins import origins_of
from lightning_rul.tables.sources import FILE
from lightning_rul.tables.stream import TAGGED, Stream
from lightning_rul.tables.units import in_one_spelling, joined_names, with_origins
from lightning_rul.tables.values import to_text

WHOLE_RECORD_ROWS = 5000


def tags_of(stream: Stream) -> pd.Series:
    """The tag of each series, or the name of its field. Letter case makes no difference."""
    series = stream.series
    fields = series["field"].map(dict(enumerate(stream.fields)))
    tags = to_text(series["tag"].astype(object).where(series["field"] == TAGGED, fields))
    return tags.groupby(tags.str.normalize("NFKC").str.casefold()).transform("min")


def name_series(stream: Stream) -> pd.DataFrame:
    """The stream's `series` with a `unit` and a `column`, which is None where the pattern fails."""
    require(len(stream.series), f"There are no readings in {stream.cells.label}.")
    series = stream.series.assign(name=tags_of(stream))
    series["column"] = series["name"]
    parts = [to_text(series[key]) for key in stream.keys]
    if pattern := stream.schema.tag_pattern:
        is_tag = (series["field"] == TAGGED) | (stream.schema.tag_column is None)
        # The other cells of a row belong to the unit in its tag.
        tags = series["name"].where(is_tag, to_text(series["tag"]))
        found = split_tags(tags, pattern)
        require(
            found["sensor"].notna().any(),
            f"data.tag_pattern fits no tag. They are like {tags.iloc[0]}.",
        )
        series["column"] = found["sensor"].where(is_tag, series["name"])
        if "unit" in found:
            parts.append(found["unit"])
    unit = joined_names(parts) if parts else None
    cells = stream.cells
    if cells.listing.is_folder:
        files = series["file"].map(cells.of_files[FILE].astype(object))
        unit = unit if unit is None else in_one_spelling(unit, files)
        rows = _evidence(stream, series.assign(unit="" if unit is None else unit), files)
        origin = files.map(origins_of(files.unique(), rows, unit is not None, stream.schema))
        unit = with_origins(origin, unit, cells.name)
    return series.assign(unit=cells.name if unit is None else unit)


def split_tags(tags: pd.Series, pattern: str) -> pd.DataFrame:
    """The groups of `pattern` in each of the `tags`. The `sensor` defaults to "value"."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UserError(f"data.tag_pattern is no regular expression: {error}.") from error
    require(
        compiled.groupindex and set(compiled.groupindex) <= {"unit", "sensor"},
        "data.tag_pattern needs the group unit or sensor, as in '(?P<unit>.+)[.](?P<sensor>.+)'.",
    )
    matches = {tag: compiled.fullmatch(tag) for tag in tags.dropna().unique()}
    groups = {tag: {"sensor": "value"} | each.groupdict() for tag, each in matches.items() if each}
    found = pd.DataFrame.from_dict(groups, "index", object)
    columns = ["sensor", *(set(compiled.groupindex) - {"sensor"})]
    return found.reindex(index=tags, columns=columns).set_axis(tags.index)


def _evidence(stream: Stream, series: pd.DataFrame, files: pd.Series) -> pd.DataFrame:
    """The rows that `origins_of` needs: the ends of each series, and much of one that is split."""
    series = series.assign(unit=series.groupby(["unit", "name"], dropna=False).ngroup())
    in_most_files = series["unit"] == series["unit"].mode()[0]
    ends = pd.concat(
        pd.DataFrame({"file": files, "unit": series["unit"], "time": series[end], "content": value})
        for end, value in [("first", series["first_value"]), ("last", series["last_value"])]
    )
    chosen = series[in_most_files]
    rows = stream.of_series(chosen[[*stream.identity, "unit"]]).filter("time IS NOT NULL")
    rows = rows.order("time").limit(WHOLE_RECORD_ROWS).select("file, unit, time, number AS content")
    whole = rows.df()
    whole["file"] = whole["file"].map(dict(zip(series["file"], files, strict=True)))
    return pd.concat([whole, ends], ignore_index=True)
