"""Arithmetic on lanes as LLVM vector instructions, and the elementary functions that LLVM would run lane by lane.

Running this code emits instructions: each `Real` is a register, and `a * b` appends a multiplication.
"""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from agents.optimiser.lanes.notation import LANES

DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(64), LANES)
TRUTHS = ir.VectorType(ir.IntType(1), LANES)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_WHOLE = 2.0**_MANTISSA_BITS
"""Added to a small whole number, this leaves it in the low bits."""


def repeated(builder: Any, scalar: Any, kind: Any = DOUBLES) -> Any:
    """A scalar in every lane."""
    one = builder.insert_element(ir.Constant(kind, ir.Undefined), scalar, ir.Constant(ir.IntType(32), 0))
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES))


def _integers(value: int) -> Any:
    return ir.Constant(INTEGERS, [value] * LANES)


class Real:
    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = ir.Constant(DOUBLES, [value] * LANES) if isinstance(value, float) else value

    def lifted(self, other: Any) -> "Real":
        return other if isinstance(other, Real) else Real(self.builder, other)

    def _emit(self, instruction: str, other: Any) -> Any:
        if isinstance(other, Complex):
            return NotImplemented
        return self.lifted(getattr(self.builder, instruction)(self.value, self.lifted(other).value, flags=["contract"]))

    def __add__(self, other: Any) -> Any:
        return self._emit("fadd", other)

    def __sub__(self, other: Any) -> Any:
        return self._emit("fsub", other)

    def __mul__(self, other: Any) -> Any:
        return self._emit("fmul", other)

    def __truediv__(self, other: Any) -> Any:
        return self._emit("fdiv", other)

    def __neg__(self) -> "Real":
        return self.lifted(self.builder.fneg(self.value))

    def compared(self, relation: str, other: Any) -> Any:
        return self.builder.fcmp_ordered(relation, self.value, self.lifted(other).value)

    def chosen(self, condition: Any, otherwise: Any) -> "Real":
        return self.lifted(self.builder.select(condition, self.value, self.lifted(otherwise).value))

    def at_least(self, low: Any) -> "Real":
        return self.chosen(self.compared(">", low), low)

    def at_most(self, high: Any) -> "Real":
        return self.chosen(self.compared("<", high), high)

    def intrinsic(self, name: str) -> "Real":
        kind = ir.FunctionType(DOUBLES, [DOUBLES])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return self.lifted(self.builder.call(function, [self.value]))

    def conj(self) -> "Real":
        return self

    def squared(self) -> "Real":
        return self * self

    def plus_product(self, a: "Real", b: "Real") -> "Real":
        return self + a * b


class Complex:
    def __init__(self, real: Real, imag: Real) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: Any) -> "Complex":
        if isinstance(other, Real):
            return Complex(self.real + other, self.imag)
        return Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: Any) -> "Complex":
        if isinstance(other, Real):
            return Complex(self.real * other, self.imag * other)
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)

    def __sub__(self, other: Any) -> "Complex":
        return self + -other

    def __rsub__(self, other: Real) -> "Complex":
        return -self + other

    def chosen(self, condition: Any, otherwise: "Complex") -> "Complex":
        return Complex(self.real.chosen(condition, otherwise.real), self.imag.chosen(condition, otherwise.imag))

    def conj(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def squared(self) -> Real:
        return self.real * self.real + self.imag * self.imag

    def plus_product(self, a: "Complex", b: "Complex") -> "Complex":
        """In the order that makes four fused multiplications and additions."""
        return Complex(self.real + a.real * b.real - a.imag * b.imag, self.imag + a.real * b.imag + a.imag * b.real)


def _series(x: Real, coefficients: list[float]) -> Real:
    """Σ c_i·x^i, in pairs so that few multiplications wait on each other."""
    terms = [x.lifted(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        terms = [terms[i] + terms[i + 1] * x if i + 1 < len(terms) else terms[i] for i in range(0, len(terms), 2)]
        x = x * x
    return terms[0]


def exp(x: Real) -> Real:
    """2^n·exp(r) with |r| ≤ ln(2)/2, to a relative 1e-13."""
    builder, x = x.builder, x.at_least(-700.0).at_most(700.0)
    doublings = (x * (1 / math.log(2))).intrinsic("rint")
    biased = builder.bitcast((doublings + (_WHOLE + _EXPONENT_BIAS)).value, INTEGERS)
    power = builder.bitcast(builder.shl(biased, _integers(_MANTISSA_BITS)), DOUBLES)
    return _series(x - doublings * math.log(2), [1 / math.factorial(i) for i in range(12)]) * power


def log(x: Real) -> Real:
    """n·ln(2) + 2·artanh((m - 1)/(m + 1)) for x = 2^n·m with m near 1, to 1e-13."""
    builder = x.builder
    biased = builder.lshr(builder.bitcast((x * math.sqrt(2)).value, INTEGERS), _integers(_MANTISSA_BITS))
    shift = builder.shl(builder.sub(biased, _integers(_EXPONENT_BIAS)), _integers(_MANTISSA_BITS))
    near_one = x.lifted(builder.bitcast(builder.sub(builder.bitcast(x.value, INTEGERS), shift), DOUBLES))
    whole = builder.or_(biased, builder.bitcast(x.lifted(_WHOLE).value, INTEGERS))
    doublings = x.lifted(builder.bitcast(whole, DOUBLES)) - (_WHOLE + _EXPONENT_BIAS)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    logarithm = doublings * math.log(2) + ratio * _series(ratio * ratio, [2 / (2 * i + 1) for i in range(8)])
    return logarithm + x * 0.0  # NaN stays NaN.


def phasor(angle: Real) -> Complex:
    """The square of the phasor of half the angle, reduced to ±π/2, to 1e-13."""
    half = (angle - (angle * (0.5 / math.pi)).intrinsic("rint") * (2 * math.pi)) * 0.5
    square = half * half
    cos = _series(square, [(-1) ** i / math.factorial(2 * i) for i in range(10)])
    sin = half * _series(square, [(-1) ** i / math.factorial(2 * i + 1) for i in range(9)])
    return Complex(cos * cos - sin * sin, cos * sin * 2.0)
