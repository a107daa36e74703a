"""Dates as people write them. One that could be read in two ways is refused, never guessed."""

import re
from datetime import date, datetime

import numpy as np
import pandas as pd

from knockon.errors import DATE_ORDERS, DataError, require_date_order

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_CLOCK = re.compile(
    r"(?:t|,?\s+(?:at\s+)?)(\d{1,2}(?::\d\d){1,2}(?:\.\d+)?(?:\s*[ap]m)?|\d{1,2}\s*[ap]m)"
    r"\s*(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"
)
_FILLER = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b")
_NUMBERS = re.compile(r"(\d{1,2})([-/. ])\s*(\d{1,2})\2\s*(\d\d|\d{4})\.?")
_ASK_ORDER = "Say which with `date_order`, or write"
_PIVOT = 50  # two-digit years run from 1950 to 2049


def parse_dates(
    values: pd.Series, name: str, order: str | None = None, remedy: str = _ASK_ORDER
) -> pd.Series:
    """The values as timestamps, with NaT for missing ones. `name` is the column's, for messages.

    A month, quarter or week stands for its first day. `order` settles dates such as 01/02/2024
    where no other value in the column does.
    """
    require_date_order(order)
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    if isinstance(values.dtype, np.dtype | pd.DatetimeTZDtype) and values.dtype.kind == "M":
        return values
    codes, texts = _distinct_texts(values)
    stamps = _parse_texts(texts, name, order or _settle_order(texts, name, remedy))
    return pd.Series(stamps.array.take(codes, allow_fill=True), values.index, name=values.name)


def is_date(text: str) -> bool:
    """Whether the text is a date in some order. A number, such as 2024 or 2024.1, is not."""
    if re.fullmatch(r"[-+]?\d*[.,]?\d*", text):
        return False
    written = _split(" ".join(text.split()))[0]
    # Codes such as W12, Q1-07 and 10-11-12 are common, so a year must be plain to see.
    dated = re.search(r"(?<!\d)(1[6-9]|20)\d\d(?!\d)|^\d\d?/\d\d?/\d\d$|[a-z]{3}[ -]\d\d$", written)
    return bool(dated and _readings(written))


def date_order_of(values: pd.Series, name: str) -> str | None:
    """The order in which a column writes dates such as 31/01/2024, if it has any."""
    return None if values.dtype.kind == "M" else _settle_order(_distinct_texts(values)[1], name)


def _distinct_texts(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(values)
    if distinct.dtype.kind == "f":
        return codes, [str(value).removesuffix(".0") for value in distinct.tolist()]
    return codes, [" ".join(str(value).split()) for value in distinct.tolist()]


def _parse_texts(texts: list[str], name: str, order: str | None) -> pd.DatetimeIndex:
    if all(map(re.compile(_ISO).fullmatch, texts)):
        stamps = pd.to_datetime(texts, format="ISO8601", errors="coerce")
        if not stamps.hasnans:
            return stamps
    moments = [_parse_one(text, name, order) for text in texts]
    if len({moment.utcoffset() for moment in moments}) == 1:
        return pd.DatetimeIndex(moments)
    # The offset changes with summer time. Keep to the local clock unless an hour then repeats.
    local = pd.DatetimeIndex([moment.replace(tzinfo=None) for moment in moments])
    if local.is_unique or any(moment.tzinfo is None for moment in moments):
        return local
    return pd.to_datetime(moments, utc=True).tz_convert(min(moments).tzinfo)


def _parse_one(text: str, name: str, order: str | None) -> datetime:
    written, clock = _split(text)
    try:
        day = _calendar_day(written, order)
        return pd.Timestamp(f"{day.isoformat()} {clock}")
    except (ValueError, OverflowError):
        in_order = f" in the order {order}" if order and _NUMBERS.fullmatch(written) else ""
        raise DataError(
            f"{name!r} has {text!r}, which is not a date{in_order}. Write it like 2024-01-31, "
            "31 Jan 2024, 2024-01 or 2024Q1."
        ) from None


def _split(text: str) -> tuple[str, str]:
    """The date without its weekday, and the time of day."""
    text = text.lower()
    found = _CLOCK.search(text)
    clock = "" if found is None else f"{found[1]} {found[2] or ''}".upper()
    return _FILLER.sub("", text[: found.start()] if found else text).strip(" ,"), clock


def _calendar_day(text: str, order: str | None) -> date:
    if found := _NUMBERS.fullmatch(text):
        parts = dict(zip(order or "dmy", found.group(1, 3, 4), strict=True))
        return date(_year(parts["y"]), int(parts["m"]), int(parts["d"]))
    if found := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?", text):
        return date(int(found[1]), int(found[2]), int(found[3] or 1))

    tokens = re.findall(r"\d+|[^\d\s,./'-]+", text)
    words = [token for token in tokens if not token.isdigit()]
    numbers = [token for token in tokens if token.isdigit()]
    if len(words) > 1 or not numbers:
        raise ValueError(text)
    if len(numbers[0]) != 4:
        numbers.reverse()
    year, *rest = numbers
    match words, [int(number) for number in rest]:
        case [], [] if len(year) == 4:
            return date(int(year), 1, 1)
        case [] | ["m"], [month] if len(year) == 4:
            return date(int(year), month, 1)
        case [], [month, day] if len(tokens[0]) == 4:
            return date(int(year), month, day)
        case ["q"], [quarter]:
            return date(_year(year), 3 * quarter - 2, 1)
        case ["w" | "wk" | "week"], [week]:
            return date.fromisocalendar(_year(year), week, 1)
        case [word], [day]:
            return date(_year(year), _month(word), day)
        # Spreadsheets write January 2024 as Jan-24. "Jan 24" and "24-Jan" are days with no year.
        case [word], [] if len(year) == 4 or re.fullmatch(r"[a-z]+ ?[-']\d\d", text):
            return date(_year(year), _month(word), 1)
    raise ValueError(text)


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year < _PIVOT else 1900)


def _month(word: str) -> int:
    return [len(word) >= 3 and month.startswith(word) for month in _MONTHS].index(True) + 1


def _settle_order(texts: list[str], name: str, remedy: str = _ASK_ORDER) -> str | None:
    """The one order of day, month and year that suits every date written as three numbers."""
    readings: dict[str, dict[str, date]] = {}
    for text in texts:
        if not text[:4].isdigit() and _NUMBERS.fullmatch(written := _split(text)[0]):
            readings[text] = _readings(written)
    # A value with no reading at all is named when it is parsed.
    readings = {text: days for text, days in readings.items() if days}
    if not readings:
        return None
    orders = [order for order in DATE_ORDERS if all(order in days for days in readings.values())]
    if not orders:
        first = min(readings, key=lambda text: len(readings[text]))
        other = next(text for text in readings if next(iter(readings[first])) not in readings[text])
        raise DataError(
            f"{name!r} has both {first!r} and {other!r}, which put the day and the month in "
            "different orders. Write them all one way, such as 2024-01-31."
        )
    for text, days in readings.items():
        meanings = {days[order]: order for order in orders}
        if len(meanings) > 1:
            choices = " or ".join(f"{d.day} {d:%B %Y} ({order})" for d, order in meanings.items())
            raise DataError(
                f"{name!r} has {text!r}, which could be {choices}. {remedy} dates like 2024-01-31."
            )
    return orders[0]


def _readings(text: str) -> dict[str, date]:
    days = {}
    # A two-digit year comes first only in dates with dashes, unless the user says otherwise.
    for order in DATE_ORDERS if "-" in text else DATE_ORDERS[:2]:
        try:
            days[order] = _calendar_day(text, order)
        except (ValueError, OverflowError):
            continue
    return days
