"""The text of `hiergp trajectories`' options as kernels, means and priors."""

import ast
import operator
from inspect import signature
from typing import Any

from hiergp import kernels, means, priors
from hiergp.errors import SettingError, in_words

_CLASSES = {
    name.lower(): getattr(module, name)
    for module in (kernels, means, priors)
    for name in module.__all__
    if name not in ("Kernel", "Mean", "Prior", "Custom")
}
_OPERATIONS = {ast.Add: operator.add, ast.Mult: operator.mul}


def names(values: list[str] | None) -> Any:
    return values[0] if values and len(values) == 1 else values


def number_or_text(text: str | None) -> Any:
    try:
        return text and float(text)
    except ValueError:
        return text


def formula(text: str | None) -> Any:
    """A kernel, mean or prior as Python would write it; brackets and capitals are optional."""
    if text is None:
        return None
    try:
        return _build(ast.parse(text.replace("-comp", "comp").strip(), mode="eval").body)
    except SettingError:
        raise
    except (SyntaxError, KeyError, TypeError, ValueError, RecursionError):
        known = in_words([kind.__name__ for kind in _CLASSES.values()], most=len(_CLASSES))
        raise SettingError(
            f"Cannot read {text!r}. Write it like 'Constant + RBF(length=LogNormal(25, 0.5))', "
            f"with {known}."
        ) from None


def _build(node: ast.expr) -> Any:
    if isinstance(node, ast.BinOp):
        return _OPERATIONS[type(node.op)](_build(node.left), _build(node.right))
    if isinstance(node, ast.Name):
        return _CLASSES[node.id.lower()]()
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        options = {str(keyword.arg): _build(keyword.value) for keyword in node.keywords}
        kind, arguments = _CLASSES[node.func.id.lower()], [*map(_build, node.args)]
        try:
            signature(kind).bind(*arguments, **options)
        except TypeError as error:
            takes = in_words(list(signature(kind).parameters))
            raise SettingError(f"{kind.__name__} takes {takes}: {error}.") from None
        return kind(*arguments, **options)
    return ast.literal_eval(node)
