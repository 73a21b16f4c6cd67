"""The manual's pages, and the code in them."""

import re

import jaxops
from scripts import api_page
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FUNCTIONS = [name for name in jaxops.__all__ if name != "__version__"]
METHODS = [f"RunLengths.{name}" for name in ("from_coco", "areas", "windows", "take", "to_coco")]


def blocks(page, language):
    """Leaves out the copies of docstrings, whose examples are tested at their source."""
    text = api_page.SECTIONS.sub("", page.read_text())
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def recipes_of(name):
    namespace = {}
    exec("\n".join(blocks(ROOT / "docs" / name, "python")), namespace)
    return namespace
