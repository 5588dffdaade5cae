"""Parse dates, times of day and durations in common formats. Unparsable text becomes null."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from fanobound.tables.options import DateOrder
from fanobound.tables.zones import to_utc

SECOND = 10**6
DAY = 86_400 * SECOND

# Regexes of a date, of the separator in an interval, and of that separator with the interval's end.
_DAY = r"(?:\d{8}|\d{1,4}[-/._]\w{1,3}?[-/._]\d{2,4}|\d\d[A-Za-z]{3}\d{4})"
_TO = r"(?: - | ?[–~] ?|/| to | bis |, )"
_UNTIL = rf"(?:{_TO}[\dP]|-{_DAY}[ T]).*"
INTERVAL = rf"^[(\[]?(?:({_DAY}[ T]\d[^/]*?){_UNTIL}|({_DAY}){_TO}(?:\d{{4}}\S+|\S{{4,}}\d{{4}}))$"
"""The interval's start is group 1, or group 2 if it has no time of day."""

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: i for i, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
# Abbreviations with several meanings, such as CST, IST and BST, are left out.
_ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"jst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
_IGNORED = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[年月日]")
_DAY_AND_CLOCK = (
    r"^(?P<day>.*?\d日?|.*)(?P<clock>T\d.*|[,_ ]+(?:\d\d?:.*|\d\d? ?[AaPp][Mm]|\d+ ?(?:Z|UTC)))?$"
)
_CLOCK = re.compile(
    r"(\d\d?)(?:([-:._h]?)([0-5]\d)(?:\2([0-5]\d(?:[.,]\d+)?))?)? ?(?:([ap])\.?m\.?|h)?"
    r" ?([a-z]+)? ?(?:([-+])(\d\d?):?([0-5]\d)?)?(?:\[[\w/]+\])?"
)
_ELAPSED = re.compile(
    r"(?:(-?\d{1,6}) days?,? ?\+?)?(?:(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?"
)
_ISO_DURATION = re.compile(
    r"(-?)p(?=.*\d)(?:(\d{1,6})d)?(?:t(?:(\d{1,7})h)?(?:(\d{1,9})m)?(?:(\d{1,11}(?:\.\d+)?)s)?)?"
)


def parse_dates(text: pa.Array, order: DateOrder | None) -> pa.Array:
    """Return `text` as date32. A month or quarter becomes its first day.

    If `order` is None, only formats with an unambiguous order are parsed.
    """
    days = _map_distinct(_extract_interval_starts(text), partial(_parse_day, order=order))
    return days.cast(pa.int32()).cast(pa.date32())


def parse_timestamps(
    text: pa.Array, order: DateOrder | None, zoned: bool, zone: str | None
) -> pa.Array:
    """Return the zoned timestamps in UTC if `zoned`, else the naive ones; the rest are null.

    With `zone`, return both in UTC, with the naive ones localized to `zone`.
    """
    day, time = _split_day_and_clock(_extract_interval_starts(text))
    midnight = pc.multiply(_map_distinct(day, partial(_parse_day, order=order)), DAY)

    def add_clock(zoned: bool) -> pa.Array:
        micros = pc.add(midnight, _map_distinct(time, partial(parse_clock_micros, zoned=zoned)))
        return micros.cast(pa.timestamp("us", "UTC" if zoned else None))

    times = add_clock(zoned or bool(zone))
    return pc.coalesce(times, to_utc(add_clock(False), zone)) if zone else times


def parse_with_pattern(text: pa.Array, pattern: str) -> pa.Array:
    """Return `text` parsed as timestamps with the `strptime` format `pattern`."""

    def parse_micros(value: str) -> int | None:
        with suppress(ValueError, re.error):
            parsed = datetime.strptime(value, pattern)
            return round(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() * SECOND)
        return None

    zone = "UTC" if "%z" in pattern else None
    return _map_distinct(text, parse_micros).cast(pa.timestamp("us", zone))


def parse_times_of_day(text: pa.Array) -> pa.Array:
    """Return `text` as time64 in microseconds. 24:00 and bare numbers become null."""

    def parse_time(clock: str) -> int | None:
        micros = parse_clock_micros(clock, zoned=False)
        return micros if re.search("[:mM]", clock) and micros != DAY else None

    return _map_distinct(text, parse_time).cast(pa.time64("us"))


def parse_durations(text: pa.Array) -> pa.Array:
    """Return `text`, such as "1 days 06:00:00" or "P1DT6H", as durations in microseconds."""
    return _map_distinct(text, _parse_duration).cast(pa.duration("us"))


def _extract_interval_starts(text: pa.Array) -> pa.Array:
    # 05:00-06:00 looks like a time and its zone, but an offset does not advance with the time.
    head = text.drop_null()[:64].to_pylist() or [""]
    pairs = re.findall(r"(?m)[ T](\d\d:\d\d)-(\d\d:\d\d)$", "\n".join(head))
    starts, ends = {start for start, _ in pairs}, {end for _, end in pairs}
    if len(starts) == len(ends) > 2 and len(ends - starts) <= 1:
        return pc.utf8_slice_codeunits(text, 0, -6)
    has_intervals = len(head[0]) < 100 and re.match(INTERVAL, head[0])
    return pc.replace_substring_regex(text, INTERVAL, r"\1\2") if has_intervals else text


def _split_day_and_clock(text: pa.Array) -> list[pa.Array]:
    """Return the date and time parts. Splitting at a space is much faster than the regex."""
    parts = pc.split_pattern(text, " ", max_splits=1)
    if pc.min(pc.list_value_length(parts)).as_py() == 2:
        day, clock = (pc.list_element(parts, index) for index in (0, 1))
        if pc.all(pc.match_substring_regex(clock.unique(), r"^\d\d?:")).as_py():
            return [day, clock]
    text = pc.replace_substring_regex(text, rf"^({_DAY})[-_:;,./@| ]+(\d)", r"\1T\2")
    return pc.extract_regex(text, _DAY_AND_CLOCK).flatten()


def _map_distinct(text: pa.Array, parse: Callable[[str], int | None]) -> pa.Array:
    """Return `parse` of each value as int64. It runs once per distinct value, and values repeat."""
    encoded = text.dictionary_encode()
    values = [parse(value) if len(value) < 64 else None for value in encoded.dictionary.to_pylist()]
    return pa.array(values, pa.int64()).take(encoded.indices)


@lru_cache(2**16)
def _parse_day(text: str, order: DateOrder | None) -> int | None:
    """Return the date in `text` as days since 1970, or None."""
    tokens = re.findall(r"[0-9]+|[a-z]+|[^-/.,_ ]", _IGNORED.sub(" ", text.lower()))
    with suppress(ValueError):
        if (day := _build_date(tokens, order)) and day.year >= 1000:
            return (day - date(1970, 1, 1)).days
    return None


def _build_date(tokens: list[str], order: DateOrder | None) -> date | None:
    # Y is a year, n a short number, M a month's name, P a packed date; other tokens are literal.
    digits, months = {1: "n", 2: "n", 4: "Y", 8: "P"}, dict.fromkeys(_MONTHS, "M")
    shape = "".join(digits.get(len(t), "?") if t.isdigit() else months.get(t, t) for t in tokens)
    numbers = [int(_MONTHS.get(t, t)) for t in tokens if t.isdigit() or t in _MONTHS]
    if shape == "P":
        return date.fromisoformat(tokens[0])
    if shape in ("Ywn", "Ywnn"):
        return date.fromisocalendar(*[*numbers, 1][:3])
    roles = {
        # 2024-02-01 among 13/01/2024 indicates a spreadsheet that swapped day and month.
        "Ynn": "ymd" if order in (None, "ymd") else None,
        **{"Yn": "ym", "YM": "ym", "Ymn": "ym", "nY": "my", "MY": "my"},
        **{"YMn": "ymd", "nMY": "dmy", "MnY": "mdy", "Mnn": "mdy", "Yqn": "yq", "qnY": "qy"},
        "nMn": "ymd" if order == "ymd" else "dmy",
        "nnY": None if order == "ymd" else order,
        "nnn": order,
    }.get(shape)
    if not roles or ("Y" not in shape and len(tokens[roles.index("y")]) != 2):
        return None
    parts = dict(zip(roles, numbers, strict=True))
    if "Y" not in shape:
        parts["y"] += 2000 if parts["y"] < 50 else 1900
    return date(parts["y"], parts.get("m", 3 * parts.get("q", 0) - 2), parts.get("d", 1))


@lru_cache(2**17)
def parse_clock_micros(text: str, zoned: bool) -> int | None:
    """Return the time in `text` as microseconds since midnight, in UTC if `zoned`, or None."""
    if not (match := _CLOCK.fullmatch(text.lower().lstrip("t,_ ").replace("\u202f", " ") or "0")):
        return None
    hour, _, minute, second, meridiem, zone, sign, zone_hour, zone_minute = match.groups("")
    if zoned != bool(zone or sign) or (zone and zone not in _ZONE_HOURS):
        return None
    if meridiem and not 1 <= int(hour) <= 12:
        return None
    hour = str(int(hour) % 12 + 12 * (meridiem == "p")) if meridiem else hour
    micros = _to_micros("", hour, minute, second.replace(",", "."))
    offset = _to_micros("", sign + zone_hour, zone_minute and sign + zone_minute, "")
    offset = offset if sign else _ZONE_HOURS.get(zone, 0) * 3600 * SECOND
    return micros - offset if micros <= DAY else None


def _parse_duration(text: str) -> int | None:
    if match := _ELAPSED.fullmatch(text):
        return _to_micros(*match.groups(""))
    if match := _ISO_DURATION.fullmatch(text.lower()):
        sign, *parts = match.groups("")
        return -_to_micros(*parts) if sign else _to_micros(*parts)
    return None


def _to_micros(days: str, hours: str, minutes: str, seconds: str) -> int:
    whole_minutes = (int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes or 0)
    return whole_minutes * 60 * SECOND + round(float(seconds or 0) * SECOND)
