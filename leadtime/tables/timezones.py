"""UTC offsets in cells, and the time zone to which a column's timestamps are converted."""

import re
from datetime import UTC, timedelta, timezone
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

# Abbreviations that several zones share, such as IST and CST, have no known offset.
_HOURS_BY_ABBREVIATION = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2},
    **{"eet": 2, "eest": 3, "msk": 3, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11},
    **{"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8, "ist": None, "cst": None},
}
ZONE_PATTERN = rf"(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|{'|'.join(_HOURS_BY_ABBREVIATION)}"


def parse_utc_offset(text: str) -> timedelta | None:
    """Return the offset of a text that matches `ZONE_PATTERN`; None if it is unknown or `text` is empty."""
    if match := re.search(r"([+-])(\d\d??):?(\d\d)?$", text):
        offset = int(match[1] + "1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return offset if abs(offset) <= timedelta(hours=14) else None
    hours = _HOURS_BY_ABBREVIATION.get(text)
    return None if hours is None else timedelta(hours=hours)


def infer_time_zone(timestamps: pd.DataFrame) -> str | None:
    """Return a time zone in which each local "time" has its "utc_offset".

    Without offsets it is UTC. If no zone fits, it is the most frequent offset, or None for dates without a time of
    day, which a conversion would move to another day.
    """
    known = timestamps[["time", "utc_offset"]].dropna()
    if known.empty:
        return "UTC"
    if known["utc_offset"].nunique() > 1:
        instants = (known["time"] - known["utc_offset"]).dt.tz_localize(UTC).dt.to_pydatetime()
        pairs = list(zip(instants, known["utc_offset"], strict=True))
        for name in sorted(name for name in available_timezones() if "/" in name):
            zone = ZoneInfo(name)
            if all(instant.astimezone(zone).utcoffset() == offset for instant, offset in pairs):
                return name
        if (known["time"] == known["time"].dt.normalize()).all():
            return None
    return str(timezone(known["utc_offset"].mode()[0].to_pytimedelta()))


def convert_time_zone(timestamps: pd.DataFrame, time_zone: str | None) -> pd.DataFrame:
    """Return `timestamps` with each "time" that has a "utc_offset" on the clock of `time_zone`, unless that is None."""
    if time_zone is None or np.isnat(timestamps["utc_offset"].to_numpy()).all():
        return timestamps
    instants = (timestamps["time"] - timestamps["utc_offset"]).dropna()
    if instants.empty:
        return timestamps
    local = instants.dt.tz_localize(UTC).dt.tz_convert(time_zone).dt.tz_localize(None)
    return timestamps.assign(time=timestamps["time"].mask(timestamps["utc_offset"].notna(), local)).assign(
        utc_offset=local - instants
    )
