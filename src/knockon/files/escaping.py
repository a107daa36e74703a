"""Keep text from being run as a formula when a spreadsheet opens a CSV file.

Such text gains one leading apostrophe, and loses one when it is read. Text that already looks
guarded gains another, so that every value comes back as it was.
"""

import pyarrow.compute as pc

from knockon.files.grid import Cells

_FORMULA = r"'*\s*[=+\-@]"


def guarded(text: Cells) -> Cells:
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)


def unguarded(text: Cells) -> Cells:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)
