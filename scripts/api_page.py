"""Writes the generated parts of docs/api.md from the docstrings: `python -m scripts.api_page`.

The text between `<!-- api: NAME NAME -->` and `<!-- end -->` becomes a section for each name. The
text between `<!-- contents -->` and `<!-- end -->` becomes a table of all those names, grouped by
the `##` heading that they stand under. To add a function, put its name in a marker.
"""

import inspect
import operator
import pathlib
import re
import textwrap
from collections.abc import Callable, Collection
from typing import Any

import jaxops

PAGE = pathlib.Path(__file__).parents[1] / "docs/api.md"
SECTIONS = re.compile(r"<!-- api: (.+?) -->\n.*?<!-- end -->", re.DOTALL)
CONTENTS = re.compile(r"<!-- contents -->\n.*?<!-- end -->", re.DOTALL)
WIDTH = 120

# The heading on the page for each part of a docstring.
TITLES = {
    "Args": "Arguments",
    "Attributes": "Attributes",
    "Returns": "Returns",
    "Raises": "Raises",
    "Notes": "Details",
    "Examples": "Example",
}
IMPLEMENTATION = "See [Implementations](#implementations)."


def names_on(page: str) -> list[str]:
    return [name for names in SECTIONS.findall(page) for name in names.split()]


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _member(name: str) -> Callable[..., Any]:
    return operator.attrgetter(name)(jaxops)


def _docstring(name: str) -> str:
    return inspect.getdoc(_member(name)) or ""


def _link(heading: str) -> str:
    return f"[{heading}](#{anchor(heading)})"


def _wrapped(text: str, indent: int = 0) -> str:
    """`text` in lines that fit the page, with no break inside a span of code."""
    joined = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), " ".join(text.split()))
    return textwrap.fill(
        joined,
        WIDTH,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def _default(value: object) -> str:
    if isinstance(value, type):  # the `repr` of a dtype depends on the release of JAX
        return f"jnp.{value.__name__}"
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _signature(name: str) -> str:
    words: list[str] = []
    for parameter in inspect.signature(_member(name)).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if parameter.default is not parameter.empty:
            words.append(f"{parameter.name}={_default(parameter.default)}")
        elif parameter.name != "self":
            words.append(parameter.name)
    start = f"jaxops.{name}("
    # Narrower than the prose, since a block of code scrolls where a paragraph would wrap.
    call = textwrap.fill(f"{start}{', '.join(words)})", 100, subsequent_indent=" " * len(start))
    return f"```py\n{call}\n```"


def _prose(text: str) -> str:
    """Paragraphs, and lists whose items start with a dash or a number."""
    blocks = []
    for block in text.strip().split("\n\n"):
        bullet = re.match(r"- |\d+\. ", block)
        items = re.split(r"\n(?=\S)", block) if bullet else [block]
        blocks.append("\n".join(_wrapped(item, bullet.end() if bullet else 0) for item in items))
    return "\n\n".join(blocks)


def _as_list(fields: str) -> str:
    """The `name: description` lines of a docstring, as a Markdown list."""
    fields = re.sub(r"(?m)^(implementation: ).*(\n .*)*", rf"\1{IMPLEMENTATION}", fields)
    return re.sub(r"(?m)^(\w+):", r"- `\1`:", fields)


def _with_links(text: str, names: Collection[str]) -> str:
    return re.sub(r"`([^`]*)`", lambda code: _link(code[0]) if code[1] in names else code[0], text)


def _section(name: str, all_names: Collection[str]) -> str:
    # `crop` and `pad` are also the names of arguments.
    others = set(all_names) - {name, *inspect.signature(_member(name)).parameters}
    description, *parts = re.split(r"\n\n(\w+):\n(?=    )", _docstring(name))
    blocks = [f"### `{name}`", _signature(name), _prose(_with_links(description, others))]
    for title, indented in zip(parts[::2], parts[1::2], strict=True):
        text = textwrap.dedent(indented)
        if title in ("Args", "Attributes", "Raises"):
            text = _as_list(text)
        body = (
            f"```pycon\n{text}\n```" if title == "Examples" else _prose(_with_links(text, others))
        )
        blocks += [f"**{TITLES[title]}**", body]
    return "\n\n".join(blocks)


def _contents(page: str) -> str:
    rows = ["| Family | Name | What it is for |", "|---|---|---|"]
    for family in re.split(r"(?m)^## ", page)[1:]:
        for i, name in enumerate(names_on(family)):
            label = "" if i else _link(family.splitlines()[0])
            summary = " ".join(_docstring(name).split("\n\n")[0].split())
            rows.append(f"| {label} | {_link(f'`{name}`')} | {summary} |")
    return "\n".join(rows)


def with_docstrings(page: str) -> str:
    """The page, with the text between its markers written afresh."""
    all_names = names_on(page)

    def sections(found: re.Match[str]) -> str:
        text = "\n\n".join(_section(name, all_names) for name in found[1].split())
        return f"<!-- api: {found[1]} -->\n{text}\n<!-- end -->"

    contents = f"<!-- contents -->\n{_contents(page)}\n<!-- end -->"
    return CONTENTS.sub(lambda _: contents, SECTIONS.sub(sections, page))


if __name__ == "__main__":
    PAGE.write_text(with_docstrings(PAGE.read_text()))
