"""One self-contained HTML page for any results."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from knockon.arguments import checked
from knockon.data.replacing import page_path, replacing
from knockon.errors import OptionError
from knockon.reporting.comparison import Comparison
from knockon.reporting.images import data_url
from knockon.results.base import Result

_NUMERIC = re.compile(r"[-+<>\u2212]?(\d[\d,.e+%-]*|inf)(x| to \S+)?")
_PIXELS_PER_INCH = 105


@dataclass(frozen=True)
class _Figure:
    caption: str
    source: str
    width: int
    show_caption: bool


@dataclass(frozen=True)
class _Table:
    caption: str
    header: list[str]
    rows: list[tuple[str, ...]]
    numeric: list[bool]


@checked
def report(*results: Result, path: str | os.PathLike[str], title: str | None = None) -> Path:
    """Write results to one HTML page, which needs no other file and no connection.

    Args:
        results: What knockon's estimators, designs and diagnostics return.
        path: The file to write, whole or not at all. It is returned.
        title: The page's heading; by default the first result's title.

    Returns:
        The path of the page.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aipw(sim.units, **sim.roles)
        >>> page = ko.report(fit, ko.balance(fit), path="report.html")
    """
    file = page_path(path)
    if not results:
        raise OptionError("A report needs at least one result.")
    page = _render(results, title or results[0].title)
    with replacing(file) as draft:
        draft.write_text(page, encoding="utf-8")
    return file


def _render(results: tuple[Result, ...], title: str) -> str:
    pages = Environment(
        loader=PackageLoader("knockon.reporting", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["prose"] = _prose
    sections = [_section(result) for result in _headed(results)]
    return pages.get_template("report.html").render(title=title, sections=sections)


def _headed(results: tuple[Result, ...]) -> list[Result]:
    """With a comparison's fits after it, under their labels, and no two headings alike."""
    listed = []
    for result in results:
        columns = result._columns if isinstance(result, Comparison) else ()
        listed += [
            result,
            *(replace(c.fit, title=f"{c.label}: {c.fit.title}") for c in columns if c.fit),
        ]
    titles = [result.title for result in listed]
    return [
        replace(each, title=f"{each.title} ({titles[: k + 1].count(each.title)})")
        if titles.count(each.title) > 1
        else each
        for k, each in enumerate(listed)
    ]


def _section(result: Result) -> dict[str, object]:
    tables = result.tables()
    figures = []
    for caption, figure in result.figures().items():
        said = [result.title, *tables, *(panel.get_title("left") for panel in figure.axes)]
        width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
        figures.append(_Figure(caption, data_url(figure), width, show_caption=caption not in said))
    return {
        "result": result,
        "tables": [_table(*item) for item in tables.items()],
        "figures": figures,
    }


def _table(caption: str, table: pd.DataFrame) -> _Table:
    columns = [["" if pd.isna(cell) else str(cell) for cell in cells] for _, cells in table.items()]
    numeric = [all(_NUMERIC.fullmatch(cell) for cell in cells if cell) for cells in columns]
    return _Table(caption, list(map(str, table)), list(zip(*columns, strict=True)), numeric)


def _prose(text: str) -> Markup:
    """Escaped text, in which an option named between backticks is set as code."""
    return Markup(re.sub(r"`([\w.=-]+)`", r"<code>\1</code>", str(escape(text))))
