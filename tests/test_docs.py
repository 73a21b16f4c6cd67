"""The examples in the docstrings and the manual run, and print what they say."""

import doctest
import re

import jax
import jax.numpy as jnp
import pytest

import jaxops
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FUNCTIONS = [name for name in jaxops.__all__ if name != "__version__"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run_session(text, name):
    namespace = {"jax": jax, "jnp": jnp, "jaxops": jaxops}
    session = doctest.DocTestParser().get_doctest(text, namespace, name, None, 0)
    result = doctest.DocTestRunner().run(session)
    assert result.attempted > 0 and result.failed == 0


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring(name):
    run_session(getattr(jaxops, name).__doc__, name)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_page(page):
    run_session("\n".join(blocks(page, "pycon")), page.name)


def test_the_reference_has_every_function():
    reference = (ROOT / "docs/api.md").read_text()
    assert [name for name in FUNCTIONS if f"`{name}(" not in reference] == []


def test_links_lead_somewhere():
    links = [
        (p, link) for p in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", p.read_text())
    ]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
