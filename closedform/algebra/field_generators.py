"""Selection of the generators, and their relations, of a field that contains given expressions.

`exp(2b)` is the square of the generator `exp(b)`, `p` is the square of `sqrt(p)`, and `cos(2t)` is a
polynomial in `cos(t)`. The remaining relations give the squares of square roots and sines. A missed relation
can make equal elements compare unequal, but never unequal elements compare equal.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce

import sympy
from sympy import Expr, S
from sympy.core.function import AppliedUndef

from closedform.errors import ModelError

_SUPPORTED_FUNCTIONS_TEXT = "exp, log, sqrt, powers, sin, cos, tan, sinh, cosh, tanh and sech"
# Above this multiple, exp(a) and exp(b) are cheaper as two generators than as powers of one.
MAX_UNIT_MULTIPLE = 200

PowerFamily = tuple[Expr | None, Expr]  # (base or None for an angle, exponent without its coefficient)


def find_atomic_angles(expressions: Iterable[Expr]) -> set[Expr]:
    """Return the sums, such as ωt + φ, whose terms occur in no other angle. They need not be expanded."""
    trigonometric = sympy.functions.elementary.trigonometric.TrigonometricFunction
    angles = {_split_angle(atom)[1] for expression in expressions for atom in expression.atoms(trigonometric)}
    terms = {angle: {term.as_coeff_Mul()[1] for term in sympy.Add.make_args(angle)} for angle in angles}
    return {a for a in angles if a.is_Add and not any(terms[a] & terms[b] for b in angles if a != b)}


def _split_angle(atom: Expr) -> tuple[Expr, Expr]:
    angle = sympy.expand_mul(atom.args[0])
    return tuple(angle.primitive() if angle.is_Add else angle.as_coeff_Mul(rational=True))


def rewrite_atom(atom: Expr, atomic_angles: Collection[Expr]) -> Expr | None:
    """Rewrite `atom` in terms of exp, sin, cos and log of single terms. Return None if it has that form."""
    if isinstance(atom, sympy.sinh | sympy.cosh | sympy.tanh | sympy.sech | sympy.coth | sympy.csch):
        return atom.rewrite(sympy.exp)
    if isinstance(atom, sympy.tan | sympy.cot | sympy.sec | sympy.csc):
        sine, cosine = sympy.sin(atom.args[0]), sympy.cos(atom.args[0])
        forms = {
            sympy.tan: sine / cosine,
            sympy.cot: cosine / sine,
            sympy.sec: 1 / cosine,
            sympy.csc: 1 / sine,
        }
        return forms[atom.func]
    if (
        isinstance(atom, sympy.sin | sympy.cos)
        and (angle := _split_angle(atom)[1]).is_Add
        and angle not in atomic_angles
    ):
        a, b = sympy.expand_mul(atom.args[0]).as_two_terms()
        if isinstance(atom, sympy.sin):
            return sympy.sin(a) * sympy.cos(b) + sympy.cos(a) * sympy.sin(b)
        return sympy.cos(a) * sympy.cos(b) - sympy.sin(a) * sympy.sin(b)
    if atom.is_Pow and isinstance(atom.base, sympy.exp):
        return sympy.exp(atom.base.exp * atom.exp)
    return None


def is_arithmetic(expression: Expr) -> bool:
    return bool(expression.is_Add or expression.is_Mul or (expression.is_Pow and expression.exp.is_Integer))


def split_power(atom: Expr) -> list[tuple[PowerFamily, Expr]]:
    """Split `atom` into factors base^(coefficient * term), and return each family and coefficient."""
    if isinstance(atom, sympy.sin | sympy.cos):
        coefficient, term = _split_angle(atom)
        return [((None, term), coefficient)]
    if not (atom.is_Pow or isinstance(atom, sympy.exp)):
        return [((atom, S.One), S.One)]
    base, exponent = (atom.base, atom.exp)
    terms = (term.as_coeff_Mul(rational=True) for term in sympy.Add.make_args(sympy.expand_mul(exponent)))
    return [((base, term), coefficient) for coefficient, term in terms]


def is_radical(family: PowerFamily, coefficient: Expr) -> bool:
    """Return whether the power is an integer power of a square root that needs a relation."""
    base, term = family
    return base is not None and term is S.One and coefficient.q <= 2 and not _is_independent_atom(base)


def _is_independent_atom(base: Expr) -> bool:
    return bool(base.is_Symbol or base.is_NumberSymbol) or isinstance(
        base, AppliedUndef | sympy.Derivative | sympy.log
    )


class GeneratorSet:
    """The units of each family, and the radicands, that `expressions` and their derivatives need."""

    def __init__(self, expressions: Iterable[Expr], parameters: Sequence[sympy.Symbol]) -> None:
        expressions = list(dict.fromkeys(expressions))
        self.atomic_angles = find_atomic_angles(x for x in expressions if not x.is_Atom)
        self._seen: set[Expr] = set()
        self._coefficients: dict[PowerFamily, set[Expr]] = {}
        self._compound_atoms: list[Expr] = []
        self.radicands: list[Expr] = []
        for expression in (*parameters, *expressions):
            self._scan_expression(expression)
        self.cosine_families = {
            split_power(atom)[0][0] for atom in self._compound_atoms if isinstance(atom, sympy.cos)
        }
        for atom in tuple(self._compound_atoms):
            for parameter in parameters:
                self._scan_expression(atom.diff(parameter))
        self.units = {
            family: _select_units(family, coefficients) for family, coefficients in self._coefficients.items()
        }

    def _scan_expression(self, expression: Expr) -> None:
        if expression.is_Rational or expression in self._seen:
            return
        self._seen.add(expression)
        if is_arithmetic(expression):
            for part in expression.args:
                self._scan_expression(part)
        elif (rewritten_atom := rewrite_atom(expression, self.atomic_angles)) is not None:
            self._scan_expression(rewritten_atom)
        else:
            self._scan_atom(expression)

    def _scan_atom(self, atom: Expr) -> None:
        if not (
            _is_independent_atom(atom) or atom.is_Pow or isinstance(atom, sympy.exp | sympy.sin | sympy.cos)
        ):
            raise ModelError(
                f"{atom} is not supported.", f"Use real numbers, names, + - * /, {_SUPPORTED_FUNCTIONS_TEXT}."
            )
        if not atom.is_Atom:
            self._compound_atoms.append(atom)
        for family, coefficient in split_power(atom):
            base, term = family
            if base is not None and term is S.One and base is not S.Exp1 and base is not atom:
                self._scan_expression(base)
            if not is_radical(family, coefficient):
                self._coefficients.setdefault(family, set()).add(coefficient)
            elif coefficient.q == 2 and base not in self.radicands:
                self.radicands.append(base)


def _select_units(family: PowerFamily, coefficients: set[Expr]) -> list[Expr]:
    """Return few units such that each of `coefficients` is a small integer multiple of one of them."""
    base, term = family
    groups: list[list[Expr]] = []
    for coefficient in sorted(coefficients, key=abs):
        for group in groups:
            is_small_multiple = abs(coefficient / reduce(sympy.gcd, group, coefficient)) <= MAX_UNIT_MULTIPLE
            if is_small_multiple or (term is S.One and base is not None and base.is_Symbol):
                group.append(coefficient)
                break
        else:
            groups.append([coefficient])
    units = [abs(reduce(sympy.gcd, group)) for group in groups]
    return [-unit if max(group) < 0 else unit for unit, group in zip(units, groups, strict=True)]
