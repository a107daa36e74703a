"""A table of text as LaTeX, Word, Excel, Markdown or HTML, in which every cell stays text."""

import html
import os
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

import pandas as pd

from knockon.errors import OptionError, printable
from knockon.files import table_writer

Blocks = Sequence[pd.DataFrame]  # with the same columns, and a rule between each two

_LONG_CELL = 22  # characters, past which a cell of LaTeX wraps
_TEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "[": "{[}", "*": "{*}",  # after the end of a row, these two would be read as its options
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\N{DAGGER}": r"$^\dagger$",
    "\N{DOUBLE DAGGER}": r"$^\ddagger$", **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
}  # fmt: skip


def document_writer(
    path: str | os.PathLike[str],
) -> Callable[[Blocks, Sequence[str], Path], object]:
    """The writer for a file's extension. Call it early, to refuse a name before any work."""
    writers = {".tex": _latex, ".docx": _word, ".xlsx": _excel, ".md": _markdown, ".html": _html}
    if (writer := writers.get(Path(path).suffix.lower())) is None:
        raise OptionError(
            f"Cannot tell what format to give {Path(path).name!r}. End its name with .tex, .docx, "
            ".xlsx, .md or .html."
        )
    return lambda blocks, notes, file: writer([_each(b, printable) for b in blocks], notes, file)


def _each(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    return table.map(change).rename(columns=change)


def _latex(blocks: Blocks, notes: Sequence[str], file: Path) -> None:
    def escaped(text: str) -> str:
        plain = text.translate(str.maketrans(_TEX))
        return re.sub(r"(?<![\w-])-(?=\d)", "$-$", plain)

    def cell(text: str) -> str:
        wrapped = (
            rf"\parbox[t]{{{0.68 / fits:.2f}\linewidth}}{{\centering\small {escaped(text)}\strut}}"
        )
        return (
            wrapped if len(text) > _LONG_CELL and " " in text and text[0] != "[" else escaped(text)
        )

    table = pd.concat(blocks, ignore_index=True)
    fits = table.shape[1] - 1
    styled = _each(table, cell).style.hide()
    lines = styled.to_latex(column_format="l" + "c" * fits, hrules=True).splitlines()
    first = lines.index(r"\midrule") + 1
    for end in reversed(list(accumulate(map(len, blocks)))[:-1]):
        lines.insert(first + end, r"\midrule")
    footer = rf"\par\smallskip{{\footnotesize {escaped(' '.join(notes))}\par}}"
    file.write_text(
        "\n".join([r"% Needs \usepackage{booktabs}", *lines, footer, ""]), encoding="utf-8"
    )


def _word(blocks: Blocks, notes: Sequence[str], file: Path) -> None:
    from docx import Document
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    rows = [list(blocks[0].columns), *pd.concat(blocks).to_numpy().tolist()]
    ruled = {0, *accumulate(map(len, blocks))}
    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    table = document.add_table(len(rows), len(rows[0]))
    for place, (row, texts) in enumerate(zip(table.rows, rows, strict=True)):
        sides = ["top"] * (place == 0) + ["bottom"] * (place in ruled)
        rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
        for column, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text).bold = place == 0
            paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if column else WD_ALIGN_PARAGRAPH.LEFT
            paragraph.paragraph_format.space_after = 0
            borders = parse_xml(f"<w:tcBorders {nsdecls('w')}>{rules}</w:tcBorders>")
            cell._tc.get_or_add_tcPr().append(borders)  # python-docx has no name for borders
    document.add_paragraph(" ".join(notes))
    document.save(str(file))


def _excel(blocks: Blocks, notes: Sequence[str], file: Path) -> None:
    table_writer("table.xlsx")(pd.concat([*blocks, pd.DataFrame({"": notes})]), file)


def _markdown(blocks: Blocks, notes: Sequence[str], file: Path) -> None:
    table = _each(pd.concat(blocks), lambda text: re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text))
    text = table.to_markdown(index=False, disable_numparse=True)
    file.write_text(f"{text}\n\n{' '.join(notes)}\n", encoding="utf-8")


def _html(blocks: Blocks, notes: Sequence[str], file: Path) -> None:
    table = pd.concat(blocks).to_html(index=False, border=0, justify="left")
    page = f'<meta charset="utf-8">\n{table}\n<p>{html.escape(" ".join(notes))}</p>\n'
    file.write_text(page, encoding="utf-8")
