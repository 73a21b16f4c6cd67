"""The examples in the docstrings and the manual run, and print what they say."""

import doctest
import inspect
import json
import operator
import re

import jax
import jax.numpy as jnp
import pytest

import jaxops
from benchmarks import publish, report, tables
from scripts import api_page
from tests.manual import FUNCTIONS, METHODS, PAGES, blocks
from tests.support import run_python


def anchors(page):
    return [api_page.anchor(title) for title in re.findall(r"(?m)^#+ (.*)", page.read_text())]


def run_session(text, name):
    namespace = {"jax": jax, "jnp": jnp, "jaxops": jaxops}
    session = doctest.DocTestParser().get_doctest(text, namespace, name, None, 0)
    result = doctest.DocTestRunner().run(session)
    assert result.attempted > 0 and result.failed == 0


@pytest.mark.parametrize("name", FUNCTIONS + METHODS)
def test_the_example_in_a_docstring(name):
    run_session(operator.attrgetter(name)(jaxops).__doc__, name)


@pytest.mark.parametrize("name", FUNCTIONS + METHODS)
def test_a_docstring_has_each_argument_and_the_result(name):
    member = operator.attrgetter(name)(jaxops)
    sections = dict(re.findall(r"^(\w+):\n((?:    .*\n?)+)", inspect.getdoc(member), re.MULTILINE))
    listed = sections.get("Attributes" if inspect.isclass(member) else "Args", "")
    arguments = [
        argument for argument in inspect.signature(member).parameters if argument != "self"
    ]
    assert re.findall(r"^    (\w+): \S", listed, re.MULTILINE) == arguments
    assert inspect.isclass(member) or "Returns" in sections


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_shows_the_names_of_aliases(name):
    parameters = inspect.signature(getattr(jaxops, name)).parameters.values()
    annotations = " ".join(inspect.formatannotation(p.annotation) for p in parameters)
    assert not re.search(r"Union|numpy|SupportsIndex", annotations)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_page(page):
    run_session("\n".join(blocks(page, "pycon")), page.name)


def test_the_reference_has_one_section_for_each_public_name():
    listed = api_page.names_on(api_page.PAGE.read_text())
    assert sorted(listed) == sorted(FUNCTIONS + METHODS), "name each in one marker of docs/api.md"


def test_the_reference_is_that_of_the_docstrings():
    text = api_page.PAGE.read_text()
    is_current = text == api_page.with_docstrings(text)  # pytest is slow to compare long strings
    assert api_page.CONTENTS.search(text) and is_current, "run `python -m scripts.api_page`"


def test_no_heading_of_the_reference_takes_the_anchor_of_another():
    found = anchors(api_page.PAGE)
    assert [anchor for anchor in found if found.count(anchor) > 1] == []


@pytest.mark.parametrize("page", publish.PAGES, ids=lambda p: p.name)
def test_tables_are_those_of_the_stored_results(page):
    text, results = page.read_text(), json.loads(publish.STORED.read_text())
    assert "<!-- table: " in text and text == publish.with_tables(text, results)


def test_each_workload_has_one_time():
    results = json.loads(publish.STORED.read_text())
    suites = results.keys() - {"machine", "training", "rasterisers", *tables.HUGE_PAGES.values()}
    titles = [report.title(row) for suite in suites for row in results[suite]]
    assert titles and [title for title in titles if titles.count(title) > 1] == []


def test_a_partial_run_is_not_published(tmp_path):
    results, before = json.loads(publish.STORED.read_text()), publish.STORED.read_bytes()
    del results["fusion"]
    (run := tmp_path / "results.json").write_text(json.dumps(results))
    finished = run_python("-m", "benchmarks.publish", run)
    assert finished.returncode == 2 and "must hold one whole run" in finished.stderr
    assert publish.STORED.read_bytes() == before


def test_links_lead_somewhere():
    links = [
        (p, link) for p in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", p.read_text())
    ]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


def test_links_to_sections_find_them():
    links = [
        (page.parent / path if path else page, section)
        for page in PAGES
        for path, section in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text())
    ]
    assert links and [link for link in links if link[1] not in anchors(link[0])] == []
