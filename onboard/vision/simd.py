"""Runs of float32 values or of 16-bit words as one value, for numba kernels.

LLVM will not vectorise a short row, or a loop that writes to many planes. Arithmetic on lanes is
SIMD by construction, in whatever registers the processor has: AVX on x86, NEON on Arm.
A comparison gives 1 or 0 in each lane. Numbers mix with lanes, and sums of words saturate.
Indices are flat, and checked only under numba's `boundscheck`.

Lanes come 16 at a time unless a count is given. That is four of a board's registers, so a kernel
that holds many values at once takes `FLOATS` or `WORDS` at a time, which is one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.core.errors import TypingError
from numba.core.typing import signature
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

LANES = 16
LINE_BYTES = 64
WORD_ONE = 32768  # What `scaled` takes for a factor of 1, which is just more than a word holds.

_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FLOATS = 16 if "+avx512f" in _FEATURES else 8 if "+avx2" in _FEATURES else 4
WORDS = min(2 * FLOATS, LANES)

_FLOAT, _WORD, _INT = ir.FloatType(), ir.IntType(16), ir.IntType(32)
_FUSE = ("contract", "nsz")


class _Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        self.literal = types.literal(count)  # In a signature, it tells one count from another.
        super().__init__(f"Lanes({element} x {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        element = _FLOAT if kind.element == types.float32 else _WORD
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _counted(element: Any, count: Any) -> _Lanes:
    if not isinstance(count, types.IntegerLiteral | int):
        raise TypingError(f"A count of lanes must be a constant: {count}")
    return _Lanes(element, getattr(count, "literal_value", count))


def _shared(*kinds: Any) -> _Lanes | None:
    """The one kind of lanes among these, the rest being numbers. Words mix only with integers."""
    found = {kind for kind in kinds if isinstance(kind, _Lanes)}
    if len(found) != 1:
        return None
    (shared,) = found
    number = types.Number if shared.element == types.float32 else types.Integer
    return shared if all(isinstance(kind, _Lanes | number) for kind in kinds) else None


def _all(like: Any, number: float, element: Any = None) -> Any:
    return ir.VectorType(element or like.type.element, like.type.count)([number] * like.type.count)


def _is_float(values: Any) -> bool:
    return values.type.element == _FLOAT


def _shuffled(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(places))(list(places)))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numbers among the arguments become lanes like the result."""

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        def spread(kind: Any, value: Any) -> Any:
            if isinstance(kind, _Lanes):
                return value
            like = call.return_type
            number = context.cast(builder, value, kind, like.element)
            first = builder.insert_element(context.get_value_type(like)(None), number, _INT(0))
            return _shuffled(builder, first, first, [0] * like.count)

        return emit(builder, *map(spread, call.args, arguments))

    return lower


def _typed(result: Any, arguments: tuple, emit: Callable[..., Any]) -> Any:
    return result and (signature(result, *arguments), _lowering(emit))


def _define(emit: Callable[..., Any], *functions: Any, typer: Any = _shared) -> None:
    for function in functions:
        type_callable(function)(lambda context: lambda left, right: typer(left, right))
        for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
            lower_builtin(function, *kinds)(_lowering(emit))


def _call(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    """One of LLVM's intrinsics. In its name, {} stands for the last argument's type."""
    last = arguments[-1]
    name = name.format(f"v{last.type.count}{'f32' if _is_float(last) else 'i16'}")
    kind = ir.FunctionType(result or last.type, [argument.type for argument in arguments])
    function = get_or_insert_function(builder.module, kind, f"llvm.{name}")
    flags = ("reassoc", "nsz", "nnan") if _is_float(last) else ()
    return builder.call(function, arguments, fastmath=flags)


def _compare(builder: Any, how: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(left) else builder.icmp_signed)(how, left, right)


def _select(builder: Any, condition: Any, yes: Any, no: Any) -> Any:
    return builder.select(_compare(builder, "!=", condition, _all(condition, 0)), yes, no)


def _least(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(_compare(builder, "<", x, y), x, y)


def _most(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(_compare(builder, ">", x, y), x, y)


def _add(builder: Any, x: Any, y: Any) -> Any:
    return builder.fadd(x, y, flags=_FUSE) if _is_float(x) else _call(builder, "sadd.sat.{}", x, y)


def _subtract(builder: Any, x: Any, y: Any) -> Any:
    return builder.fsub(x, y, flags=_FUSE) if _is_float(x) else _call(builder, "ssub.sat.{}", x, y)


def _multiply(builder: Any, x: Any, y: Any) -> Any:
    return builder.fmul(x, y, flags=_FUSE) if _is_float(x) else builder.mul(x, y)


def _flags(how: str) -> Callable[..., Any]:
    return lambda b, x, y: b.select(_compare(b, how, x, y), _all(x, 1), _all(x, 0))


def _conditional(condition: Any, *values: Any) -> _Lanes | None:
    """Either kind of lanes may be a condition. The result is like the values, or else like it."""
    if not isinstance(condition, _Lanes):
        return None
    return _shared(*values) or _shared(condition, *values)


_define(_add, operator.add, operator.iadd)
_define(_subtract, operator.sub, operator.isub)
_define(_multiply, operator.mul, operator.imul)  # A product of words wraps.
_define(lambda b, x, y: b.fdiv(x, y), operator.truediv)
_define(_flags("<"), operator.lt)
_define(_flags(">"), operator.gt)
_define(lambda b, x, y: _select(b, x, y, _all(y, 0)), operator.and_, typer=_conditional)
_define(lambda b, x, y: _select(b, x, _all(y, 1), y), operator.or_, typer=_conditional)


@intrinsic(prefer_literal=True)
def lanes(context: Any, number: Any, count: Any = LANES) -> Any:
    """The number in every lane."""
    kind = _counted(types.float32, count)
    return _typed(kind, (number, kind.literal), lambda b, x, _: x)


@intrinsic(prefer_literal=True)
def words(context: Any, integer: Any, count: Any = LANES) -> Any:
    """The integer in every lane."""
    kind = _counted(types.int16, count)
    return _typed(kind, (integer, kind.literal), lambda b, x, _: x)


@intrinsic(prefer_literal=True)
def lane_numbers(context: Any, count: Any = LANES) -> Any:
    """From 0."""
    kind = _counted(types.float32, count)
    return _typed(
        kind, (kind.literal,), lambda b, x: x.type([float(lane) for lane in range(kind.count)])
    )


@intrinsic
def where(context: Any, condition: Any, yes: Any, no: Any) -> Any:
    return _typed(_conditional(condition, yes, no), (condition, yes, no), _select)


@intrinsic
def minimum(context: Any, left: Any, right: Any) -> Any:
    return _typed(_shared(left, right), (left, right), _least)


@intrinsic
def maximum(context: Any, left: Any, right: Any) -> Any:
    return _typed(_shared(left, right), (left, right), _most)


@intrinsic
def absolute(context: Any, values: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return _call(builder, "fabs.{}", x) if _is_float(x) else _most(builder, x, builder.neg(x))

    return _typed(values, (values,), emit)


@intrinsic
def sqrt(context: Any, values: Any) -> Any:
    return _typed(values, (values,), lambda b, x: _call(b, "sqrt.{}", x))


def _rounded_product(builder: Any, x: Any, y: Any) -> Any:
    """One instruction on either processor, which LLVM does not find by itself."""
    count = x.type.count
    if count > WORDS:
        halves = range(count // 2), range(count // 2, count)
        parts = ([_shuffled(builder, each, each, half) for each in (x, y)] for half in halves)
        low, high = (_rounded_product(builder, *part) for part in parts)
        return _shuffled(builder, low, high, range(count))
    if _ARM:
        return _call(builder, "aarch64.neon.sqrdmulh.{}", x, y)
    name = "x86.avx2.pmul.hr.sw" if count == 16 else "x86.ssse3.pmul.hr.sw.128"
    return _call(builder, name, x, y)


@intrinsic
def scaled(context: Any, values: Any, factor: Any) -> Any:
    """Words times `factor / WORD_ONE`, rounded. They must not both be -32768."""
    return _typed(_shared(values, factor), (values, factor), _rounded_product)


@intrinsic
def as_floats(context: Any, values: Any) -> Any:
    kind = _Lanes(types.float32, values.count)
    return _typed(kind, (values,), lambda b, x: b.sitofp(x, ir.VectorType(_FLOAT, kind.count)))


@intrinsic
def as_words(context: Any, values: Any) -> Any:
    """Cut toward zero, and saturated. The values must be within ±2³¹."""

    def emit(builder: Any, x: Any) -> Any:
        whole = builder.fptosi(x, ir.VectorType(_INT, values.count))
        whole = _most(builder, whole, _all(whole, -WORD_ONE))
        whole = _least(builder, whole, _all(whole, WORD_ONE - 1))
        return builder.trunc(whole, ir.VectorType(_WORD, values.count))

    return _typed(_Lanes(types.int16, values.count), (values,), emit)


@intrinsic
def reduce_sum(context: Any, values: Any) -> Any:
    """Of floats."""
    return _typed(
        types.float32,
        (values,),
        lambda b, x: _call(b, "vector.reduce.fadd.{}", _FLOAT(0), x, result=_FLOAT),
    )


@intrinsic
def reduce_min(context: Any, values: Any) -> Any:
    name = f"vector.reduce.{'fmin' if values.element == types.float32 else 'smin'}.{{}}"
    return _typed(values.element, (values,), lambda b, x: _call(b, name, x, result=x.type.element))


@intrinsic
def any_of(context: Any, condition: Any) -> Any:
    """Whether it holds in any lane."""

    def emit(builder: Any, x: Any) -> Any:
        bits = builder.bitcast(_compare(builder, "!=", x, _all(x, 0)), ir.IntType(x.type.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _typed(types.boolean, (condition,), emit)


@intrinsic
def between(context: Any, first: Any, fourth: Any) -> Any:
    """Given two runs of a row that start three places apart, the two that start between them."""

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        count, runs = first.count, []
        for start in (1, 2):
            places = [at if at < count else at + count - 3 for at in range(start, start + count)]
            runs.append(_shuffled(builder, arguments[0], arguments[1], places))
        return context.make_tuple(builder, call.return_type, runs)

    return types.UniTuple(first, 2)(first, first), lower


@register_jitable
def aligned(count: int, dtype: Any) -> Any:
    """Zeros that start a cache line, so that no set of lanes straddles two."""
    spare = np.zeros(count + LINE_BYTES, dtype)
    return spare[-np.int64(spare.ctypes.data) % LINE_BYTES // spare.itemsize :][:count]


def _require_flat(array: Any, element: Any = types.float32) -> None:
    """A flat index into any other array would read or write the wrong memory."""
    others = (types.float32, types.uint16) if element == types.float32 else ()
    allowed = types.uint8, types.int16, *others
    if not (isinstance(array, types.Array) and array.layout == "C" and array.dtype in allowed):
        raise TypingError(f"These lanes need a C-contiguous array of one of {allowed}: {array}")


def _address(context: Any, builder: Any, call: Any, arguments: Any, count: int) -> Any:
    """Of `count` elements. With none, it is not checked."""
    kind, at = call.args[0], arguments[1]
    array = context.make_array(kind)(context, builder, arguments[0])
    if count and context.enable_boundscheck:
        for index in at, builder.add(at, at.type(count - 1)):
            do_boundscheck(context, builder, index, array.nitems)
    address, element = builder.gep(array.data, [at]), context.get_data_type(kind.dtype)
    return builder.bitcast(address, ir.VectorType(element, count or 1).as_pointer())


def _loading(array: Any, kind: _Lanes) -> Any:
    _require_flat(array, kind.element)

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, call, arguments, kind.count), align=1)
        vector = context.get_value_type(kind)
        if array.dtype == kind.element:
            return values
        if kind.element == types.int16:
            return builder.zext(values, vector)
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(values, vector)

    return kind(array, types.intp, kind.literal), lower


@intrinsic(prefer_literal=True)
def load(context: Any, array: Any, at: Any, count: Any = LANES) -> Any:
    """The elements from a flat index on, as float32."""
    return _loading(array, _counted(types.float32, count))


@intrinsic(prefer_literal=True)
def load_words(context: Any, array: Any, at: Any, count: Any = LANES) -> Any:
    """The same, of uint8 or int16, as words."""
    return _loading(array, _counted(types.int16, count))


@intrinsic(prefer_literal=True)
def load_channels(context: Any, array: Any, at: Any, pixel_bytes: Any) -> Any:
    """Of the `WORDS` pixels from a flat index on, the first three bytes, as three runs of words."""
    _require_flat(array, types.int16)
    kind, step = _Lanes(types.int16, WORDS), _counted(types.int16, pixel_bytes)

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        size, vector = WORDS * step.count, context.get_value_type(kind)
        whole = builder.load(_address(context, builder, call, arguments, size), align=1)
        runs = (_shuffled(builder, whole, whole, range(i, size, step.count)) for i in range(3))
        return context.make_tuple(
            builder, call.return_type, [builder.zext(r, vector) for r in runs]
        )

    return types.UniTuple(kind, 3)(array, types.intp, step.literal), lower


@intrinsic
def store(context: Any, array: Any, at: Any, values: Any) -> Any:
    """Into an integer array, the values must be in its range. Floats, not negative, are rounded."""
    _require_flat(array, values.element)
    if not array.mutable:
        raise TypingError(f"Lanes cannot be stored in a read-only array: {array}")

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        address, x = _address(context, builder, call, arguments, values.count), arguments[2]
        if array.dtype != values.element:
            if _is_float(x):
                x = builder.fptosi(
                    _add(builder, x, _all(x, 0.5)), ir.VectorType(_INT, values.count)
                )
            x = builder.trunc(x, ir.VectorType(context.get_data_type(array.dtype), values.count))
        builder.store(x, address, align=1)

    return types.void(array, types.intp, values), lower


@intrinsic
def prefetch(context: Any, array: Any, at: Any) -> Any:
    """Start to bring an element into the cache. Outside the array it does no harm."""
    _require_flat(array)

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        address = _address(context, builder, call, arguments, 0)
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        read_keep_data = _INT(0), _INT(3), _INT(1)
        builder.call(function, [builder.bitcast(address, pointer), *read_keep_data])

    return types.void(array, types.intp), lower
