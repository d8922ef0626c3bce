"""The notation as Numba compiles it: lanes are vector registers, and a table is a pointer that counts no references."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import lower_builtin, lower_cast, lower_getattr, models, register_model

from agents.optimiser.lanes import elementary, notation, products
from agents.optimiser.lanes.elementary import DOUBLES, TRUTHS, Complex, Real, repeated

_INDEX = ir.IntType(64)
_PAIR = ir.LiteralStructType([DOUBLES, DOUBLES])


class LanesType(types.Type):
    """Real or complex lanes, or truth values. A plain number becomes lanes wherever the two meet."""

    def __init__(self, name: str, scalar: Any, layout: Any) -> None:
        self.scalar, self.layout = scalar, layout
        super().__init__(name)

    @property
    def key(self) -> str:
        return self.name

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, self.scalar) else None


REAL = LanesType("lanes", types.Float, DOUBLES)
COMPLEX = LanesType("complex_lanes", types.Complex, _PAIR)
TRUTH = LanesType("truths", types.Boolean, TRUTHS)


class TableType(types.Type):
    """A vector is the address of its entries. A matrix also has the distance between its rows."""

    def __init__(self, entry: Any, is_matrix: bool) -> None:
        self.entry, self.is_matrix = entry, is_matrix
        super().__init__(f"{'matrix' if is_matrix else 'vector'}({entry})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, kind.layout)


@register_model(TableType)
class _TableModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: TableType) -> None:
        address = manager.lookup(kind.entry).get_value_type().as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([address, _INDEX]) if kind.is_matrix else address)


def _is_complex(kind: Any) -> bool:
    return kind == COMPLEX or isinstance(kind, types.Complex)


def _lifted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Any number as a `Real` or a `Complex`; anything else as it is."""
    if _is_complex(kind):
        parts = (builder.extract_value(value, i) for i in (0, 1))
        return Complex(*(Real(builder, each if kind == COMPLEX else repeated(builder, each)) for each in parts))
    if isinstance(kind, types.Number):
        return Real(builder, repeated(builder, context.cast(builder, value, kind, types.float64)))
    return Real(builder, value) if kind == REAL else value


def _lowered(builder: Any, value: Any) -> Any:
    if isinstance(value, Complex):
        return cgutils.make_anonymous_struct(builder, [value.real.value, value.imag.value])
    return value.value if isinstance(value, Real) else value


def _define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    """Teach Numba `function`: `typer` gives its result's type, and `emit(context, builder, signature, *values)`."""

    class Template(AbstractTemplate):
        def generic(self, kinds: tuple[Any, ...], keywords: Any) -> Any:
            kinds = tuple(map(types.unliteral, kinds))
            fits = (len(each) == len(kinds) and all(map(isinstance, kinds, each)) for each in patterns)
            return signature(typer(*kinds), *kinds) if any(fits) else None

    infer_global(function)(Template)
    for pattern in patterns:
        lower_builtin(function, *pattern)(lambda context, builder, call, values: emit(context, builder, call, *values))


def _operation(function: Any, count: int, formula: Callable[..., Any], result: Any = None, plain: bool = True) -> None:
    """One that acts lane by lane. Its result is complex if an argument is. Operators on plain numbers stay plain."""

    def emit(context: Any, builder: Any, call: Any, *values: Any) -> Any:
        lifted = (_lifted(context, builder, kind, value) for kind, value in zip(call.args, values, strict=True))
        return _lowered(builder, formula(*lifted))

    patterns = [each for each in product((LanesType, types.Number), repeat=count) if plain or LanesType in each]
    _define(function, lambda *kinds: result or (COMPLEX if any(map(_is_complex, kinds)) else REAL), emit, *patterns)


for _name in ("add", "sub", "mul", "truediv"):
    for _spelling in (_name, f"i{_name}"):
        _operation(getattr(operator, _spelling), 2, getattr(operator, _name), plain=False)
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _operation(getattr(operator, _name), 2, lambda a, b, how=_relation: a.compared(how, b), TRUTH, plain=False)
_operation(operator.neg, 1, operator.neg, plain=False)
_operation(abs, 1, lambda x: x.intrinsic("fabs"), plain=False)
_operation(notation.where, 3, lambda condition, yes, no: yes.chosen(condition, no))
_operation(notation.at_least, 2, Real.at_least)
_operation(notation.at_most, 2, Real.at_most)
_operation(notation.sqrt, 1, lambda x: x.intrinsic("sqrt"))
_operation(notation.rounded, 1, lambda x: x.intrinsic("rint"))
_operation(notation.exp, 1, elementary.exp)
_operation(notation.log, 1, elementary.log)
_operation(notation.phasor, 1, elementary.phasor, COMPLEX)
_operation(notation.complex_of, 2, Complex, COMPLEX)
_operation(notation.conj, 1, lambda z: z.conj())
_operation(notation.squared, 1, lambda z: z.squared(), REAL)
_operation(notation.summed, 2, lambda term, index: term)
_operation(notation.least, 2, lambda term, index: term)
_operation(products.plus_product, 3, lambda total, a, b: total.plus_product(a, b))
_define(operator.and_, lambda *_: TRUTH, lambda _, builder, call, a, b: builder.and_(a, b), (LanesType, LanesType))
_define(
    notation.same,
    lambda *_: TRUTH,
    lambda _, builder, call, row, column, like: repeated(builder, builder.icmp_signed("==", row, column), TRUTHS),
    (types.Integer, types.Integer, LanesType),
)


@lower_cast(types.Number, LanesType)
def _widened(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _lowered(builder, _lifted(context, builder, source, value))


@infer_getattr
class _Parts(AttributeTemplate):
    key = LanesType

    def resolve_real(self, kind: LanesType) -> Any:
        return REAL if kind == COMPLEX else None

    resolve_imag = resolve_real


for _place, _name in enumerate(("real", "imag")):
    lower_getattr(LanesType, _name)(lambda _, builder, kind, z, place=_place: builder.extract_value(z, place))


def _lane(context: Any, builder: Any, call: Any, value: Any, which: Any) -> Any:
    if call.args[0] == REAL:
        return builder.extract_element(value, which)
    parts = [builder.extract_element(builder.extract_value(value, i), which) for i in (0, 1)]
    return cgutils.make_anonymous_struct(builder, parts)


_define(notation.lane, lambda x, _: types.float64 if x == REAL else types.complex128, _lane, (LanesType, types.Integer))


def _address(builder: Any, kind: TableType, table: Any, index: Any) -> Any:
    if not kind.is_matrix:
        return builder.gep(table, [index], inbounds=True)
    (first, stride), (row, column) = (cgutils.unpack_tuple(builder, pair, 2) for pair in (table, index))
    return builder.gep(first, [builder.add(builder.mul(row, stride), column)], inbounds=True)


def _read(context: Any, builder: Any, call: Any, table: Any, index: Any) -> Any:
    return builder.load(_address(builder, call.args[0], table, index), align=8)


def _write(context: Any, builder: Any, call: Any, table: Any, index: Any, value: Any) -> Any:
    kind, _, given = call.args
    builder.store(context.cast(builder, value, given, kind.entry), _address(builder, kind, table, index), align=8)
    return context.get_dummy_value()


def _look_up(context: Any, builder: Any, call: Any, table: Any, indices: Any) -> Any:
    found = indices
    for which in map(_INDEX, range(notation.LANES)):
        index = builder.fptosi(builder.extract_element(indices, which), _INDEX)
        found = builder.insert_element(found, builder.load(builder.gep(table, [index])), which)
    return found


_INDICES = (types.Integer, types.BaseTuple)
_define(operator.getitem, lambda table, _: table.entry, _read, *((TableType, index) for index in _INDICES))
_define(operator.setitem, lambda *_: types.none, _write, *product([TableType], _INDICES, (LanesType, types.Number)))
_define(notation.looked_up, lambda *_: REAL, _look_up, (TableType, LanesType))


def _table(context: Any, builder: Any, kind: TableType, address: Any, stride: Any) -> Any:
    address = builder.bitcast(address, context.get_value_type(kind.entry).as_pointer())
    return cgutils.make_anonymous_struct(builder, [address, stride]) if kind.is_matrix else address


def _over_array(context: Any, builder: Any, call: Any, value: Any) -> Any:
    assert call.args[0].layout == "C"
    array = context.make_array(call.args[0])(context, builder, value)
    stride = cgutils.unpack_tuple(builder, array.shape)[min(1, call.args[0].ndim - 1)]
    return _table(context, builder, call.return_type, array.data, stride)


def _part(context: Any, builder: Any, call: Any, table: Any, first: Any, side: Any) -> Any:
    return _table(context, builder, call.return_type, builder.gep(table, [first]), side)


def _rows_from(context: Any, builder: Any, call: Any, table: Any, first: Any) -> Any:
    address, stride = cgutils.unpack_tuple(builder, table, 2)
    return _table(context, builder, call.return_type, builder.gep(address, [builder.mul(first, stride)]), stride)


def _allocate(context: Any, builder: Any, call: Any, arena: Any, rows: Any, columns: Any = None) -> Any:
    """The arena's first entry counts those in use. An odd stride keeps a column's entries in different cache sets."""
    counter, stride = builder.bitcast(arena, _INDEX.as_pointer()), builder.or_(columns or _INDEX(1), _INDEX(1))
    used, width = builder.load(counter), _INDEX(2 if call.return_type.entry == COMPLEX else 1)
    builder.store(builder.add(used, builder.mul(builder.mul(rows, stride), width)), counter)
    return _table(context, builder, call.return_type, builder.gep(arena, [builder.add(used, _INDEX(1))]), stride)


def _call(context: Any, builder: Any, call: Any, address: Any) -> Any:
    builder.call(builder.inttoptr(address, ir.FunctionType(ir.VoidType(), []).as_pointer()), [])
    return context.get_dummy_value()


_VECTOR, _MATRIX = TableType(REAL, False), TableType(REAL, True)
_SIZED, _SHAPED = (TableType, types.Integer), (TableType, types.Integer, types.Integer)
_define(notation.arena_in, lambda _: _VECTOR, _over_array, (types.Array,))
_define(notation.in_lanes, lambda _: _MATRIX, _over_array, (types.Array,))
_define(notation.shared, lambda array: TableType(array.dtype, array.ndim == 2), _over_array, (types.Array,))
_define(notation.part, lambda table, *_: table, _part, _SHAPED)
_define(notation.rows_from, lambda table, _: table, _rows_from, _SIZED)
_define(notation.square_part, lambda *_: _MATRIX, _part, _SHAPED)
_define(notation.vector, lambda *_: _VECTOR, _allocate, _SIZED)
_define(notation.complex_vector, lambda *_: TableType(COMPLEX, False), _allocate, _SIZED)
_define(notation.matrix, lambda *_: _MATRIX, _allocate, _SHAPED)
_define(notation.complex_matrix, lambda *_: TableType(COMPLEX, True), _allocate, _SHAPED)
_define(notation.call_back, lambda _: types.none, _call, (types.Integer,))
