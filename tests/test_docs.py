"""Every example in the README and the manual runs, and every link between pages leads somewhere."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest

from docs.make_api import api_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def examples(page):
    """The language and code of each block, padded so that errors give the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if block[2] in ("python", "sh"):
            yield block[2], "\n" * text.count("\n", 0, block.start(3)) + textwrap.dedent(block[3])


def commands(script):
    """The arguments of each knockon command in a shell script, and where its output is sent."""
    for line in re.split(r"\n|&&", script.replace("\\\n", " ")):
        words = shlex.split(line, comments=True)
        if words and Path(words[0]).name == "knockon":
            yield (words[1:-2], words[-1]) if words[-2:-1] == [">"] else (words[1:], None)


@each_page
def test_examples(page, tmp_path, monkeypatch, run_cli, shared_data):
    if (ROOT / "examples").exists():
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace, absent = {"__name__": "__main__"}, None
    for language, code in examples(page):
        if needed := re.match(r"\s*# data: (\S+)", code):
            try:
                folder = shared_data(needed[1])
            except pytest.skip.Exception as reason:  # the page's other examples must still run
                absent = reason
                continue
            for file in folder.iterdir():
                shutil.copyfile(file, tmp_path / file.name)
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
            continue
        for arguments, destination in commands(code):
            status, output, messages = run_cli(*arguments)
            assert not status, f"knockon {shlex.join(arguments)}\n{messages}"
            if destination:
                Path(destination).write_text(output, encoding="utf-8")
    if absent:
        raise absent


@each_page
def test_links(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{file}#{anchor}"


def test_the_api_reference_is_current():
    current = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert current == api_page(), "Run `python docs/make_api.py`."
