"""Write api.md from the public names, their signatures and their docstrings."""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import knockon as ko
from knockon.results.base import Result

INTRODUCTION = """\
# API reference

Every name here is reached through `import knockon as ko`. A table is any pandas, polars or Arrow
table. Arguments after `*` are given by keyword. Examples also take numpy as `np` and pandas as
`pd`, and `help()` on a method shows one for it. `python docs/make_api.py` writes this page from the
docstrings."""
SECTIONS = {
    "Effects on a network": ("network",),
    "Effects on independent units": ("average", "panel"),
    "Forests": ("forest",),
    "Cluster experiments": ("experiment",),
    "Time series": ("impact",),
    "Simulation": ("simulation",),
    "Files and reports": ("files", "reporting"),
    "Results and checks": ("results",),
    "Networks, designs and learners": ("data", "models", "inference"),
    "Errors": ("errors",),
}


def api_page():
    public = {name: getattr(ko, name) for name in ko.__all__ if not name.startswith("_")}
    entries = {f"ko.{name}": thing for name, thing in public.items()}
    section_of = {folder: title for title, folders in SECTIONS.items() for folder in folders}
    sections = {title: [] for title in SECTIONS}
    for name in sorted(entries, key=lambda name: (inspect.isclass(entries[name]), name)):
        sections[section_of[entries[name].__module__.split(".")[1]]].append(name)
    contents = [f"- {title}: {', '.join(map(link, names))}" for title, names in sections.items()]
    blocks = [INTRODUCTION, "\n".join(contents)]
    for title, names in sections.items():
        blocks += [
            f"## {title}",
            *(block for name in names for block in entry(name, entries[name])),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def link(name):
    return f"[`{name.removeprefix('ko.')}`](#{name.replace('.', '').lower()})"


def entry(name, thing):
    yield f"### {name}"
    if not inspect.isclass(thing) or (not issubclass(thing, Result | Exception) and built(thing)):
        call = textwrap.fill(name + signature(thing), 100, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield prose(thing)
    if inspect.isclass(thing):
        if issubclass(thing, Result) and thing is not Result:
            parent = next(kind for kind in thing.__mro__[1:] if members(kind))
            yield f"It also has everything that `{parent.__name__}` has."
        yield "\n".join(members(thing))


def built(kind):
    """Whether users call the class itself, and not a function or method that returns one."""
    return kind not in (ko.Network, ko.Simulation, ko.RolloutSimulation)


def signature(function):
    """Names and defaults. Types would triple the length, and editors show them."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def prose(thing):
    """A docstring as Markdown, with its arguments as a list."""
    text, _, example = inspect.cleandoc(thing.__doc__ or "").partition("\n\nExample:\n")
    if text.startswith(f"{thing.__name__}("):  # what a dataclass has in place of a docstring
        return ""
    text, found, returns = re.sub(r"\n {8}", " ", text).partition("Returns:\n")
    text = re.sub(r"^    ([\w, *]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = text.replace("Args:\n", "") + (f"Returns: {' '.join(returns.split())}" if found else "")
    return f"{text}\n\n```pycon\n{textwrap.dedent(example)}\n```" if example else text


def members(kind):
    """A line for each public method and property that the class adds, or describes anew."""
    lines = []
    for name, member in vars(kind).items():
        value = isinstance(member, property | cached_property)
        if name.startswith(("_", "set_")) or not (value or inspect.isroutine(member)):
            continue
        summary = " ".join(re.split("Args:|Returns:|Example:", member.__doc__ or "")[0].split())
        if summary or not any(hasattr(parent, name) for parent in kind.__bases__):
            call = name if value else name + signature(getattr(kind, name))
            lines.append(f"- `.{call}`{': ' * bool(summary)}{summary}")
    return lines


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(api_page(), encoding="utf-8")
