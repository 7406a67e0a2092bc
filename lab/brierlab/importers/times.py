"""Times as people write them. One without a zone is UTC."""

import warnings
from datetime import timedelta, timezone, tzinfo
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brierlab.importers.numbers import BLANKS
from brierlab.importers.sheet import Sheet, per_distinct
from brierlab.packs.store import TIME
from brierlab_strategy.errors import InputError

DATE_ORDERS = ("day-first", "month-first")
EARLIEST = pd.Timestamp("1980-01-01", tz="UTC")

_YEAR_LAST = r"^(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(\d{4}|\d\d)\b,?(.*)$"
# Only abbreviations with one meaning: CST, IST and BST each have several.
_HOURS_FROM_UTC = {
    "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1,
    "CEST": 2, "JST": 9, "UTC": 0, "GMT": 0,
}  # fmt: skip
# These follow daylight saving.
_CITIES = {"ET": "New_York", "CT": "Chicago", "MT": "Denver", "PT": "Los_Angeles"}
_ZONES: dict[str, tzinfo | str] = {
    **{name: timezone(timedelta(hours=hours)) for name, hours in _HOURS_FROM_UTC.items()},
    **{name: f"America/{city}" for name, city in _CITIES.items()},
}
_CLOCK = r"[ T,]\d\d?(?:(?::\d\d){1,2}(?:\.\d+)?(?: ?[AP]M)?| ?[AP]M)"
_ZONED = rf"^(.*{_CLOCK}) ?\(?({'|'.join(_ZONES)})\)?$"


def quick_times(column: Any) -> Any:
    """An Arrow column of timestamps or dates, in UTC; None if it is anything else."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return pc.cast(column, pa.timestamp("us", "UTC"), safe=False)
    return None


def read_times(sheet: Sheet, names: list[str], order: str | None) -> dict[str, pd.Series[Any]]:
    """Parse a file's time columns together, since one date such as 25/03 settles their order."""
    if order not in (None, *DATE_ORDERS):
        raise InputError(f"--dates is day-first or month-first (got {order!r}).")
    written = [name for name in names if isinstance(sheet.rows[name].dtype, pd.CategoricalDtype)]
    order = order or _date_order(sheet, written)
    times = {}
    for name in names:
        column = sheet.rows[name]
        if name in written:
            parsed = per_distinct(column, lambda text: _parse(text, order == "day-first"))
            spellings = column.cat.categories.astype("str")
            blank = column.isna() | column.isin(spellings[spellings.str.lower().isin(BLANKS)])
            bad = parsed.isna() & ~blank
        else:
            parsed, bad = column.astype(TIME), pd.Series(False, column.index)
        sheet.refuse(
            bad | (parsed < EARLIEST), name, "{} is not a time that can be read. Write it like "
            "2026-03-04 or 2026-03-04T15:30:00+01:00.",
        )  # fmt: skip
        times[name] = parsed
    return times


def _date_order(sheet: Sheet, names: list[str]) -> str | None:
    dates = {}
    for name in names:
        text = pd.Series(sheet.rows[name].cat.categories, dtype="str")
        dates[name] = text[text.str.match(_YEAR_LAST)]
    if not any(len(text) for text in dates.values()):
        return None
    parts = pd.concat(dates.values()).str.extract(_YEAR_LAST)
    first, second = parts[0].astype(int), parts[1].astype(int)
    # With a two-digit year, 26/03/04 could also begin with the year.
    if (parts[2].str.len() == 4).all():
        if (first > 12).any() != (second > 12).any():
            return "day-first" if (first > 12).any() else "month-first"
        if (first == second).all():
            return "day-first"
    for name, text in dates.items():
        sheet.refuse(
            sheet.rows[name].isin(text), name, "{} is ambiguous: the file does not show whether "
            "the day or the month comes first. Pass --dates day-first or --dates month-first, or "
            "write dates like 2026-03-04.",
        )  # fmt: skip
    return None


def _parse(text: pd.Series[str], day_first: bool) -> pd.Series[Any]:
    """NaT for what cannot be read."""
    for zone in ("UTC", None):
        try:
            quick = quick_times(pc.cast(pa.array(text), pa.timestamp("ns", zone)))
            return pd.Series(quick.to_pandas(), dtype=TIME)
        except pa.ArrowInvalid:
            continue
    times = pd.Series(pd.NaT, text.index, TIME)
    for pattern, per_unit in ((r"\d{9,10}(?:\.\d+)?", 1e6), (r"\d{12,13}(?:\.0)?", 1e3)):
        since_1970 = (text[text.str.fullmatch(pattern)].astype("float64") * per_unit).round()
        times = times.fillna(pd.to_datetime(since_1970.astype("int64"), unit="us", utc=True))

    text = text.str.upper().str.replace(r"(\d ?[AP])\.M\.?", r"\1M", regex=True)
    text = text.str.replace(_YEAR_LAST, r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4", regex=True)
    text = text.str.replace(r"^(\d\d-\d\d?-\d\d?)\b", r"20\1", regex=True)
    # Left in, "GMT+2" would be read as POSIX does, with the sign reversed.
    text = text.str.replace(r"(?:UTC|GMT) ?([-+]\d)", r"\1", regex=True)
    zoned = text[text.str.match(_ZONED)]
    zones = zoned.str.replace(_ZONED, r"\2", regex=True)
    text = text.mask(text.index.isin(zoned.index), zoned.str.replace(_ZONED, r"\1", regex=True))
    # The parsers would fill in a missing year or day, and swap a month above 12 with the day.
    whole = text.str.contains(
        r"^\d{4}[-/.](?:0?[1-9]|1[0-2])[-/.]\d|^\d{8}(?:$|[T ])|"
        r"\b\d\d?(?:ST|ND|RD|TH|\.)?[ -]?[A-Z]{3,}\.?,?[ -]?\d{4}|"
        r"[A-Z]{3,}\.? +\d\d?(?:ST|ND|RD|TH)?,? .*\d{4}"
    )
    with warnings.catch_warnings(action="ignore"):
        for spelling in ("ISO8601", "mixed"):
            unread = text[whole & times.isna()]
            read = pd.to_datetime(unread, format=spelling, utc=True, errors="coerce")
            times = times.fillna(read.astype(TIME))
    for zone in zones.unique():
        clocks = times[zones.index[zones == zone]].dt.tz_localize(None)
        # When the clocks change, an hour comes twice or not at all, and only an offset is clear.
        local = clocks.dt.tz_localize(_ZONES[zone], ambiguous="NaT", nonexistent="NaT")
        times[local.index] = local.dt.tz_convert("UTC")
    return times
