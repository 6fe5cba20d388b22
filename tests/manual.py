"""Reads the examples in the manual."""

import re
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def fenced(page):
    """Each block of code on a page, in order: its language, its title if it has one, and its text."""
    return re.findall(r'(?ms)^```(\w+)(?: title="(.*?)")?\n(.*?)^```$', (DOCS / page).read_text())


def code_blocks(page):
    """The texts, by language."""
    blocks = defaultdict(list)
    for language, _, text in fenced(page):
        blocks[language].append(text)
    return blocks
