"""What `help()` and tab completion show: documented, typed, and in the manual."""

import doctest
import inspect
import re
from pathlib import Path

import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString

import hiergp as hg
from hiergp.base import Fit

ROOT = Path(__file__).resolve().parents[1]
MANUAL = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))


def exported():
    for name in hg.__all__:
        value = getattr(hg, name)
        if inspect.ismodule(value):
            yield from ((f"{name}.{own}", getattr(value, own)) for own in value.__all__)
        else:
            yield name, value


def subclasses(kind):
    for child in kind.__subclasses__():
        yield child
        yield from subclasses(child)


def public_names(kind):
    fields = getattr(kind, "__dataclass_fields__", {})
    return sorted(name for name in {*dir(kind), *fields} if not name.startswith("_"))


def methods(kind):
    for name in public_names(kind):
        member = inspect.getattr_static(kind, name, None)
        if inspect.isfunction(member):
            yield member.__qualname__, member


EXPORTED = dict(exported())
MODELS = {name: kind for name, kind in EXPORTED.items() if hasattr(kind, "fit")}
FITS = {kind.__name__: kind for kind in subclasses(Fit) if not inspect.isabstract(kind)}
METHODS = {
    name: method
    for kind in [*MODELS.values(), *FITS.values(), hg.kernels.Kernel]
    for name, method in methods(kind)
}
CALLABLES = EXPORTED | METHODS
MAIN = [name for name, value in EXPORTED.items() if "." not in name and name[-5:] != "Error"]


def parameters(value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return {}
    return {name: p for name, p in inspect.signature(value).parameters.items() if name != "self"}


@pytest.mark.parametrize("name", CALLABLES)
def test_the_docstring_explains_each_parameter_and_the_result(name):
    value = CALLABLES[name]
    docstring = NumpyDocString(inspect.getdoc(value) or "")
    assert any(docstring["Summary"])
    entries = [*docstring["Parameters"], *docstring["Other Parameters"], *docstring["Attributes"]]
    explained = {
        word.strip(" *\\") for entry in entries if entry.desc for word in entry.name.split(",")
    }
    assert set(parameters(value)) <= explained
    if not inspect.isclass(value) and inspect.signature(value).return_annotation is not None:
        assert docstring["Returns"] or docstring["Yields"]


@pytest.mark.parametrize("name", CALLABLES)
def test_every_argument_is_named_and_typed(name):
    for parameter in parameters(CALLABLES[name]).values():
        if name not in ("means.Custom", "kernels.CustomKernel"):  # keywords that the user names
            assert parameter.kind != parameter.VAR_KEYWORD
        annotation = inspect.formatannotation(parameter.annotation).strip("'")
        assert not re.search(r"^(Any|inspect._empty)\b|\| Any\b", annotation), parameter


@pytest.mark.parametrize("name", [name for name in MAIN if name != "FitWarning"])
def test_the_main_names_have_an_example(name):
    assert ">>>" in EXPORTED[name].__doc__


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(
    "name", [name for name, value in (CALLABLES | FITS).items() if ">>>" in (value.__doc__ or "")]
)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc((CALLABLES | FITS)[name])
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(example).failed == 0
    pyplot.close("all")


@pytest.mark.parametrize("name", FITS)
def test_a_fit_shows_only_names_that_the_manual_gives(name):
    shown = public_names(FITS[name])
    assert [own for own in shown if not re.search(rf"[`.]{own}\b", MANUAL)] == []


def test_the_api_reference_has_every_export():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "reference").glob("*.md"))
    assert set(EXPORTED) <= set(re.findall(r"^::: hiergp\.(\S+)", pages, re.MULTILINE))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_shows_only_its_arguments_and_fit(name):
    assert set(public_names(MODELS[name])) == {*parameters(MODELS[name]), "fit"}
