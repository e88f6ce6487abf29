"""SIMD vectors for compiled loops. This is the only module that uses Numba's and LLVM's internals.

Numba vectorises a simple loop, but passes each result through memory before the next. A search for
neighbours is a long chain of cheap steps, and is faster when they stay in registers. Vectors take
+ - * & |, comparisons, min and max, with each other or a number. LLVM fits them to any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from hiergp._utils.jit import compiled

_Build = Callable[[Any, bool, Any, Any], Any]


class SimdVector(types.Type):
    """The Numba type of `count` numbers in one LLVM vector."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"SimdVector({dtype}, {count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SimdVector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _load(_: Any, array: Any, start: Any, count: Any) -> Any:
    """`count` values of a C-ordered array from the flat position `start`, which is not checked."""
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    kind = SimdVector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        place = _address(context, builder, array, kind, *values[:2])
        return builder.load(place, align=1, typ=context.get_value_type(kind))

    return kind(array, types.intp, count), generate


def _store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    if array.dtype != vector.dtype or array.layout != "C":
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, vector, *values[:2]), align=1)

    return types.none(array, types.intp, vector), generate


def _as_bits(_: Any, vector: Any) -> Any:
    """Floats as the integers with the same bits. Those not below zero keep their order."""
    kind = SimdVector(types.Integer.from_bitwidth(vector.dtype.bitwidth), vector.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(kind))

    return kind(vector), generate


def _squared(_: Any, vector: Any) -> Any:
    """Unlike a product, it does not invite fusing with a sum. On ARM it may be fused even so."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.fmul(values[0], values[0], flags=["nsz"])  # Numba adds its flags to none

    return vector(vector), generate


def _rounded(_: Any, vector: Any, unit: Any) -> Any:
    """Doubles not below zero, to the nearest whose bits are a multiple of `unit`, a power of 2."""
    kind = SimdVector(types.int64, vector.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], context.get_value_type(kind))
        half, mask = (
            _broadcast(context, builder, kind, types.int64, number)
            for number in (builder.lshr(values[1], values[1].type(1)), builder.neg(values[1]))
        )
        return builder.bitcast(builder.and_(builder.add(bits, half), mask), values[0].type)

    return vector(vector, types.int64), generate


def _sqrt(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind, name = values[0].type, f"llvm.sqrt.v{vector.count}f{vector.dtype.bitwidth}"
        function = get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(function, values, fastmath=["nsz"])

    return vector(vector), generate


def _where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    kind = yes if isinstance(yes, SimdVector) else no

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = (_broadcast(context, builder, kind, signature.args[i], values[i]) for i in (1, 2))
        return builder.select(values[0], *sides)

    return kind(condition, yes, no), generate


def _any_true(_: Any, condition: Any) -> Any:
    """Whether a condition holds in any element."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        mask = builder.bitcast(values[0], ir.IntType(condition.count))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(condition), generate


load: Any = intrinsic(prefer_literal=True)(_load)
store: Any = intrinsic(_store)
as_bits: Any = intrinsic(_as_bits)
squared: Any = intrinsic(_squared)
rounded: Any = intrinsic(_rounded)
sqrt: Any = intrinsic(_sqrt)
where: Any = intrinsic(_where)
any_true: Any = intrinsic(_any_true)


@compiled
def aligned_empty(size: int, dtype: Any) -> Any:
    """An empty array that starts a cache line, so that no load or store straddles two."""
    array = np.empty(size + 64, dtype)
    first = -np.intp(array.ctypes.data) % 64 // array.itemsize
    return array[first : first + size]


def _address(
    context: Any, builder: Any, kind: Any, vector: SimdVector, array: Any, start: Any
) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), context.get_value_type(vector).as_pointer())


def _broadcast(context: Any, builder: Any, vector: SimdVector, kind: Any, value: Any) -> Any:
    """A vector as it is, or a number in every element."""
    if isinstance(kind, SimdVector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    number = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.count)(None))


def _define(function: Any, build: _Build, *, compares: bool = False) -> None:
    """Overload a binary `function` for a vector with another, or with a number."""

    def typed(_: Any, a: Any, b: Any) -> Any:
        kind = a if isinstance(a, SimdVector) else b

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            sides = (
                _broadcast(context, builder, kind, signature.args[i], values[i]) for i in (0, 1)
            )
            return build(builder, isinstance(kind.dtype, types.Float), *sides)

        return (SimdVector(types.boolean, kind.count) if compares else kind)(a, b), generate

    apply: Any = intrinsic(typed)

    @overload(function)
    def implementation(a: Any, b: Any) -> Any:
        def call(a: Any, b: Any) -> Any:
            return apply(a, b)

        return call if isinstance(a, SimdVector) or isinstance(b, SimdVector) else None


def _arithmetic(name: str) -> _Build:
    def build(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        if is_float:
            return getattr(builder, f"f{name}")(a, b, flags=["contract"])
        return getattr(builder, name)(a, b)

    return build


def _comparison(sign: str) -> _Build:
    def build(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        return compare(sign, a, b)

    return build


def _extreme(sign: str) -> _Build:
    def build(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        return builder.select(_comparison(sign)(builder, is_float, a, b), a, b)

    return build


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), _arithmetic(_name))
_define(operator.and_, lambda builder, _, a, b: builder.and_(a, b))
_define(operator.or_, lambda builder, _, a, b: builder.or_(a, b))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _comparison(_sign), compares=True)
_define(min, _extreme("<"))
_define(max, _extreme(">"))
