"""Transforms of the response, and the way back to the user's units."""

import math
import re
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import log_ndtr, ndtr

from hiergp._utils.arrays import FloatArray, normal_nodes
from hiergp._utils.records import Record
from hiergp.data.table import Table
from hiergp.errors import DataError, SettingError

TransformName: TypeAlias = Literal["none", "log", "log1p", "sqrt", "cbrt"] | str | float | None
"""Other text is a shifted log such as 'log+5', and a number is a power."""

_NAMED = {"none": (1, 0), "log": (0, 0), "log1p": (0, 1), "sqrt": (1 / 2, 0), "cbrt": (1 / 3, 0)}
_NODES, _NODE_WEIGHTS = normal_nodes(20)


@dataclass(frozen=True)
class Transform(Record, tag="transform"):
    """z = (y + shift)^power, or log(y + shift) for power 0.

    With `floored`, what would come back negative comes back as zero.
    """

    power: float = 1.0
    shift: float = 0.0
    floored: bool = False

    @classmethod
    def named(cls, name: TransformName) -> "Transform":
        """None, 'log', 'log1p', 'sqrt', 'cbrt', a shifted log such as 'log+5', or a power."""
        text = str(name).lower().replace(" ", "")
        number = r"\d*\.?\d+(?:e[-+]?\d+)?"
        if text in _NAMED:
            power, shift = _NAMED[text]
            return cls(float(power), float(shift))
        if shifted := re.fullmatch(rf"log\+({number})", text):
            return cls(0.0, float(shifted[1]))
        if (isinstance(name, Real) or re.fullmatch(number, text)) and 0 <= float(text) <= 3:
            return cls(float(text))
        raise SettingError(
            "transform must be None, 'log', 'log1p', 'sqrt', 'cbrt', a shifted log such as "
            f"'log+5', or a power up to 3, not {name!r}."
        )

    def __str__(self) -> str:
        known = [name for name, form in _NAMED.items() if form == (self.power, self.shift)]
        if known:
            return known[0]
        return f"log+{self.shift:.4g}" if self.power == 0 else f"power {self.power:.4g}"

    def floored_for(self, values: FloatArray) -> "Transform":
        """Floored, unless some of `values` are negative."""
        return replace(self, floored=not (values < 0).any())

    def outside(self, values: FloatArray) -> FloatArray:
        """Which values cannot be transformed."""
        if self.power == 0:
            return values + self.shift <= 0
        return (values + self.shift < 0) & (self.power != 1)

    def require_domain(self, table: Table, column: str) -> None:
        if self.power == 1:
            return
        values = table.numbers(column)
        if (bad := self.outside(values)).any():
            remedy = "'log1p' or 'sqrt'" if np.nanmin(values) == 0 else "None"
            raise DataError(
                f"{table.where.cells(table.frame[column], bad)}, which the transform {self} "
                f"cannot take. Set the transform to {remedy}."
            )

    def forward(self, y: Any) -> Any:
        return np.log(y + self.shift) if self.power == 0 else (y + self.shift) ** self.power

    def inverse(self, z: Any) -> Any:
        if self.power == 0:
            y = np.exp(np.minimum(z, 300.0)) - self.shift
        else:
            y = (z if self.power == 1 else np.maximum(z, 0) ** (1 / self.power)) - self.shift
        return np.maximum(y, 0) if self.floored else y

    def forward_slope(self, y: Any) -> Any:
        """dz/dy."""
        return (self.power or 1) * (y + self.shift) ** (self.power - 1)

    def inverse_slope(self, z: Any) -> Any:
        """dy/dz, which is zero below the floor."""
        if self.power == 0:
            slope = np.exp(np.minimum(z, 300.0))
        else:
            slope = np.maximum(z, 1e-300) ** (1 / self.power - 1) / self.power
        return slope * (z > self._lowest)

    def expected_slope(self, loc: FloatArray, scale: FloatArray) -> FloatArray:
        """The derivative in `loc` of the mean of y, where z ~ Normal(loc, scale)."""
        if self.power not in (0, 1):
            return self.inverse_slope(loc[..., None] + scale[..., None] * _NODES) @ _NODE_WEIGHTS
        margin = (loc - self._lowest) / scale
        if self.power == 1:
            return ndtr(margin)
        return np.exp(np.minimum(loc + scale**2 / 2, 300.0)) * ndtr(margin + scale)

    def moments(self, loc: FloatArray, scale: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean and variance of y where z ~ Normal(loc, scale)."""
        if self.power not in (0, 1):
            y = self.inverse(loc[..., None] + scale[..., None] * _NODES)
            mean = y @ _NODE_WEIGHTS
            return mean, (y - mean[..., None]) ** 2 @ _NODE_WEIGHTS
        if self._lowest == -math.inf:
            if self.power == 1:
                return loc - self.shift, scale**2
            mean = np.exp(np.minimum(loc + scale**2 / 2, 170.0))
            return mean - self.shift, mean**2 * np.expm1(np.minimum(scale**2, 340.0))
        margin = np.clip((loc - self._lowest) / np.maximum(scale, 1e-150), -1e9, 1e9)
        above = ndtr(margin)
        if self.power == 1:
            centre, edge = loc - self.shift, scale * np.exp(-(margin**2) / 2) / math.sqrt(math.tau)
            mean, square = centre * above + edge, (centre**2 + scale**2) * above + centre * edge
        else:
            first, second = (
                np.exp(
                    np.minimum(k * loc + (k * scale) ** 2 / 2 + log_ndtr(margin + k * scale), 340)
                )
                for k in (1, 2)
            )
            mean = first - self.shift * above
            square = second - 2 * self.shift * first + self.shift**2 * above
        return np.maximum(mean, 0), np.maximum(square - mean**2, 0)

    @property
    def _lowest(self) -> float:
        """The z below which the inverse is constant."""
        if self.power == 0:
            return math.log(self.shift) if self.floored and self.shift > 0 else -math.inf
        return self.shift**self.power if self.floored or self.power != 1 else -math.inf
