"""Three-valued evaluation of SymPy conditions. `results.vectorization` has the vectorized counterpart."""

import operator
from collections.abc import Callable

import sympy
from sympy import Expr
from sympy.logic.boolalg import Boolean

# By `Relational.rel_op`. They apply to numbers and to NumPy arrays.
RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def decide_condition(condition: Boolean | bool, compare: Callable[[Expr, Expr], int | None]) -> bool | None:
    """Return the truth value of `condition` in Kleene's logic, where None means undecided.

    `compare(left, right)` returns the sign of left - right, or None if it is unknown. It is not called for
    the operands of And and Or that follow a decisive one.
    """
    if isinstance(condition, bool):
        return condition
    if condition.is_Relational:
        sign = compare(condition.lhs, condition.rhs)
        return None if sign is None else bool(RELATIONS[condition.rel_op](sign, 0))
    match condition:
        case sympy.true | sympy.false:
            return bool(condition)
        case sympy.Not():
            truth_value = decide_condition(condition.args[0], compare)
            return None if truth_value is None else not truth_value
        case sympy.And() | sympy.Or():
            decisive_value, is_decided = isinstance(condition, sympy.Or), True
            for operand in condition.args:
                if (truth_value := decide_condition(operand, compare)) is decisive_value:
                    return decisive_value
                is_decided &= truth_value is not None
            return not decisive_value if is_decided else None
        case sympy.ITE():
            test, if_true, if_false = condition.args
            if (truth_value := decide_condition(test, compare)) is not None:
                return decide_condition(if_true if truth_value else if_false, compare)
            truth_value = decide_condition(if_true, compare)
            return truth_value if truth_value == decide_condition(if_false, compare) else None
        case sympy.Xor() | sympy.Implies() | sympy.Equivalent():
            return decide_condition(condition.to_nnf(simplify=False), compare)
    return None
