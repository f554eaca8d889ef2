"""`help()` is enough to call any public function, its examples run, and the frameworks say the same.

Each framework has its docstrings written out, because editors read the source and never run it.
"""

import doctest
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

import pytest

PORTS = ["torch_impl", *(["tf_impl"] if find_spec("tensorflow") else [])]
# tf_impl has no splines, so it describes these arguments in its own words.
SPLINE_ARGUMENTS = {"mode", "order", "prefilter"}


def exported(module):
    """Yields the full name and the value of each public function and class, those of submodules too."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value)
        elif inspect.isclass(value) or inspect.isroutine(value):
            yield f"{module.__name__}.{name}", value


PUBLIC = dict(
    pair
    for package in ["crosscheck", "ref_jax", "jax_impl", *PORTS]
    for pair in exported(import_module(package))
)
FUNCTIONS = [name for name, value in PUBLIC.items() if not inspect.isclass(value)]
RECORDS = [name for name, value in PUBLIC.items() if hasattr(value, "_fields")]
LAYERS = [name for name in PUBLIC if name.startswith("tf_impl.layers.")]


def docstring(value):
    """Unlike `inspect.getdoc`, this does not fall back on a base class's."""
    return inspect.cleandoc(value.__doc__ or "")


def section(value, title):
    found = re.search(rf"^{title}:\n((?:    .*\n?)+)", docstring(value), re.MULTILINE)
    return found[1] if found else ""


def entries(value, title):
    """Maps each name in a section to its description. One entry may serve several names."""
    found = re.findall(r"^    ([\w*][\w*, ]*):(.*(?:\n     .*)*)", section(value, title), re.MULTILINE)
    return {name.strip(" *"): unwrapped(text) for names, text in found for name in names.split(",")}


def unwrapped(text):
    return " ".join(text.split())


def described(value, title):
    return {name for name, text in entries(value, title).items() if text}


def in_the_oracle(name):
    return PUBLIC.get(f"ref_jax.{name.partition('.')[2]}")


@pytest.mark.parametrize("name", PUBLIC)
def test_it_opens_with_a_sentence(name):
    assert docstring(PUBLIC[name]).partition("\n")[0].endswith(".")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_arguments_and_result(name):
    function = PUBLIC[name]
    signature = inspect.signature(function)
    assert described(function, "Args") == set(signature.parameters)
    if signature.return_annotation not in (None, Iterator[None]):
        assert section(function, "Returns") or section(function, "Yields")


@pytest.mark.parametrize("name", RECORDS)
def test_a_named_tuple_documents_its_fields(name):
    assert described(PUBLIC[name], "Attributes") == set(PUBLIC[name]._fields)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_documents_its_options_and_inputs(name):
    layer = PUBLIC[name]
    for title, method in {"Args": layer.__init__, "Call arguments": layer.call}.items():
        assert described(layer, title) == set(inspect.signature(method).parameters) - {"self"}


@pytest.mark.parametrize(
    "name", [name for name in PUBLIC if name.startswith(tuple(PORTS)) and in_the_oracle(name)]
)
def test_a_port_says_what_the_oracle_says(name):
    """What holds for one framework alone belongs in the paragraphs below the summary."""
    port, oracle = PUBLIC[name], in_the_oracle(name)
    assert docstring(port).partition("\n")[0] == docstring(oracle).partition("\n")[0]
    assert unwrapped(section(port, "Returns")) == unwrapped(section(oracle, "Returns"))
    assert entries(port, "Attributes") == entries(oracle, "Attributes")
    assert bool(section(port, "Example")) == bool(section(oracle, "Example"))
    ours, theirs = entries(port, "Args"), entries(oracle, "Args")
    own_words = {"dtype", *(SPLINE_ARGUMENTS if name.startswith("tf_impl") else ())}
    shared = (ours.keys() & theirs.keys()) - own_words
    assert {key: ours[key] for key in shared} == {key: theirs[key] for key in shared}


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>>" in docstring(value)])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring(PUBLIC[name]), {}, name, None, 0)
    failures = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=failures.append)
    assert result.attempted and not result.failed, "".join(failures)
