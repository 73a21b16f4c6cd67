"""A type checker refuses misspelt options, and accepts what the manual shows and people write."""

import doctest
import inspect
import operator
import re
import typing

import pytest

import jaxops
from jaxops._ops.masks.canvas import OUTPUTS
from tests.manual import FUNCTIONS, METHODS, PAGES, blocks
from tests.support import ROOT, run_python

IMPORTS = "import jax, jax.numpy as jnp, numpy as np, jaxops\n"
ARRAYS = IMPORTS + "x = jnp.ones((2, 3, 4))\n"

# Each call, with the text that its one error must hold.
WRONG = {
    'jaxops.pad(x, (1, 1), "reflekt")': "Literal['reflekt']",
    'jaxops.padded_slice(x, 0, 1, mode="mirror")': "Literal['mirror']",
    'jaxops.crop_windows(x, x, layout="NWH")': "Literal['NWH']",
    'jaxops.decode_masks(x, x, x, (8, 8), output="label")': "Literal['label']",
    'jaxops.decode_masks(x, x, x, (8, 8), crop="first")': "Literal['first']",
    'jaxops.assemble_masks(x, x, x, activation="relu")': "Literal['relu']",
    'jaxops.crop(x, x, implementation="cuda")': "Literal['cuda']",
    'jaxops.chunk(x, 2, rule="even")': "Literal['even']",
    'jaxops.constant_pad1d(x, 1, data_format="NCHW")': "Literal['NCHW']",
    "jaxops.box_windows(x, 5)": '"int"',
    "jaxops.squeeze(x, 1.0)": '"float"',
}

RIGHT = """
by_axis, pairs, ends = {-1: (1, 2)}, [[0, 0], [1, 1], [2, 2]], [None, 2]
mode: jaxops.typing.PadMode = "edge"
jaxops.pad(x, by_axis, mode), jaxops.pad(x, pairs), jaxops.pad(x, np.array(pairs), "wrap")
jaxops.pad(x, 1), jaxops.pad(x, ((1, 2),)), jaxops.pad(x, [np.int64(1), 2], value=np.float32(1))
jaxops.strided_slice(x, range(2), None, ends, np.array([1, -1])).shape
jaxops.strided_slice([x, x], 0, np.int32(1), None).append(x)
jaxops.slice(x, [(0, None, 1), slice(2), [0, 1, 1]]), jaxops.slice(x, np.s_[:, 1:])
jaxops.slice_update(x, [x[0, 0], [1, 2, 3, 4.5]], 0, 0, 2)
jaxops.padded_slice(x, (jnp.array(1), -2), x.shape[-2:], range(1, 3))
jaxops.box_windows([(0, 0.5, np.float32(1), x.sum())], x.shape[-2:])
jaxops.box_mask(np.ones((1, 4)), np.array([3, 4])), jaxops.sanitize_coordinates([0.1], [0.2], 9)
jaxops.mask_bce(x, x, [[0, 0, np.int64(1), 1]], x, 1)
jaxops.decode_masks(x, x, x, [8, 8], threshold=np.float32(1), source=[0, 29, 160, 130.75])
jaxops.chunk(x, np.int64(2), np.int8(-1)), jaxops.unsqueeze(x, range(2))
"""


def session_source(text):
    return "".join(example.source for example in doctest.DocTestParser().get_examples(text))


def scripts():
    yield "wrong", ARRAYS + "\n".join(WRONG)
    yield "right", ARRAYS + RIGHT
    for name in FUNCTIONS + METHODS:
        docstring = operator.attrgetter(name)(jaxops).__doc__
        yield "docstring_" + name.replace(".", "_"), IMPORTS + session_source(docstring)
    for page in PAGES:
        source = "".join(blocks(page, "python") + list(map(session_source, blocks(page, "pycon"))))
        yield "page_" + page.stem.replace("-", "_"), IMPORTS + source


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """The script, line of source and message of each error, from one run over all the scripts."""
    pytest.importorskip("mypy")
    folder, sources = tmp_path_factory.mktemp("scripts"), dict(scripts())
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    # As for an installed package, errors inside jaxops are not the user's.
    options = ["--allow-untyped-defs", "--check-untyped-defs", "--follow-imports=silent"]
    # A cache of its own, since other options would void the one that `make lint` keeps.
    cache = ROOT / ".mypy_cache/scripts"
    finished = run_python("-m", "mypy", *options, "--cache-dir", cache, folder)
    assert finished.returncode == 1, finished.stdout + finished.stderr
    found = re.findall(r"(\w+)\.py:(\d+): error: (.*)", finished.stdout)
    return [(name, sources[name].splitlines()[int(n) - 1], text) for name, n, text in found]


@pytest.mark.exhaustive
def test_mypy_refuses_each_mistake(errors):
    refused = [(line, text) for name, line, text in errors if name == "wrong"]
    assert [line for line, _ in refused] == list(WRONG)
    for line, text in refused:
        # For a function whose result depends on `output`, mypy says only that no overload fits.
        is_overloaded = "decode_masks(" in line and text.endswith("[call-overload]")
        assert is_overloaded or (WRONG[line] in text and text.endswith("[arg-type]"))


@pytest.mark.exhaustive
def test_mypy_accepts_the_examples(errors):
    assert [error for error in errors if error[0] != "wrong"] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_argument_is_any_or_str(name):
    function = getattr(jaxops, name)
    hints = typing.get_type_hints(function)
    for argument in inspect.signature(function).parameters.keys() - {"dtype"}:  # JAX's own type
        assert not {hints[argument], *typing.get_args(hints[argument])} & {typing.Any, str}


def test_outputs_keep_their_stored_numbers():
    assert OUTPUTS == typing.get_args(jaxops.typing.Output) == ("bool", "packed", "labels", "rle")
