"""What every result can do: state its finding, print, show in a notebook, tidy and plot."""

import html
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from knockon.arguments import checked_class
from knockon.errors import printable
from knockon.results import plots
from knockon.results.calls import Call

WIDTH = 100


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """What every result has: a finding, tables and plots, which printing and reports draw on."""

    title: str
    _table: pd.DataFrame = field(default_factory=pd.DataFrame)
    facts: Mapping[str, str] = field(default_factory=dict)  # about the data, models and diagnostics
    meanings: Mapping[str, str] = field(default_factory=dict)  # each term, in plain words
    notes: tuple[str, ...] = ()  # what this run found that the reader must know
    assumptions: tuple[str, ...] = ()
    call: Call = field(default_factory=Call)

    def __init_subclass__(cls) -> None:
        checked_class(cls)

    @property
    def finding(self) -> str:
        """The result in a sentence."""
        raise NotImplementedError

    def tidy(self) -> pd.DataFrame:
        """The main table, as numbers. It is a copy.

        Returns:
            A pandas table. For effects it has `term`, `estimate`, `std_error`, `conf_low`,
            `conf_high`, `p_value` and `status`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> table = fit.tidy()
        """
        return self._table.copy()

    def tables(self) -> dict[str, pd.DataFrame]:
        """Short tables of text to read, by caption, the main one first.

        Returns:
            pandas tables of text, by caption.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> table = fit.tables()["Estimates"]
        """
        raise NotImplementedError

    def plot(self) -> "plots.Figure":
        raise NotImplementedError

    def figures(self) -> dict[str, "plots.Figure"]:
        """The plots that belong in a report, by caption.

        Returns:
            matplotlib figures, by caption.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> figure = fit.figures()["Overlap"]
        """
        return {self.title: self.plot()}

    def __repr__(self) -> str:
        blocks = [self.title, _wrap(self.finding)]
        for position, (caption, table) in enumerate(self.tables().items()):
            blocks.append((f"{caption}\n" if position else "") + _grid(table))
            if position == 0:
                blocks.append(_definitions(self.meanings))
        blocks.append(_definitions(self.facts))
        blocks.append("\n".join(_wrap(note, "- ") for note in self.notes))
        return printable("\n\n".join(filter(None, blocks)), keep="\n")

    def _repr_html_(self) -> str:
        escape = html.escape
        parts = [f"<h4>{escape(self.title)}</h4><p>{escape(self.finding)}</p>"]
        for caption, table in self.tables().items():
            parts.append(f"<b>{escape(caption)}</b>{table.to_html(index=False, border=0)}")
        items = [
            f"<b>{escape(name)}</b>: {escape(text)}"
            for name, text in [*self.meanings.items(), *self.facts.items()]
        ]
        parts.append("<ul>")
        parts += [f"<li>{item}</li>" for item in [*items, *map(escape, self.notes)]]
        # The classes stop notebooks from typesetting text between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</ul></div>'


def _grid(table: pd.DataFrame) -> str:
    columns = []
    for name, values in table.items():
        cells = [printable(str(cell)) for cell in (name, *values)]
        numeric = all(cell.lstrip("-+<")[:1].isdigit() for cell in cells[1:] if cell)
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join(("  " + "  ".join(row)).rstrip() for row in zip(*columns, strict=True))


def _definitions(entries: Mapping[str, str]) -> str:
    width = max(map(len, entries), default=0)
    return "\n".join(_wrap(text, f"  {name:<{width}}  ") for name, text in entries.items())


def _wrap(text: str, lead: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))
