"""Reads the examples in the manual."""

import re
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def fenced(page):
    """Each block of code on a page, in order: the file to save it as, if any; its language; and its text."""
    pattern = r"(?ms)(?:Save this as `([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```$"
    return re.findall(pattern, (DOCS / page).read_text())


def code_blocks(page):
    """The texts, by language."""
    blocks = defaultdict(list)
    for _, language, text in fenced(page):
        blocks[language].append(text)
    return blocks
