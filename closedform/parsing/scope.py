"""The names and settings with which a text is parsed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import sympy

from closedform.parsing.identifiers import canonicalize_name


@dataclass(frozen=True)
class Scope:
    """The value of each name: a symbol, an expression, a matrix or an applied function g(p, q).

    If `is_open` is true, an unknown name becomes a new symbol. `log_base` is the base of a log without one.
    `parameters` labels the rows and columns of the matrices, for entries such as f[p,q]. If `decimal_marker`
    is given, each decimal literal is parsed as `decimal_marker(offset)` times the unit of its last digit.
    `entropy_scale` converts the function H from bits to the unit of the text. If `suggests_renaming` is true,
    the error for an unknown letter shows how to declare it in `names`.

    Parsers add each name that a text uses to `used_names`, and to `fixed_sizes` each size that the conditions
    of all its equations fix, as in `for M = 5`.
    """

    names: Mapping[str, sympy.Basic]
    is_open: bool = False
    log_base: sympy.Expr | int = sympy.E
    parameters: Sequence[str] = ()
    entropy_scale: sympy.Expr | int = 1
    suggests_renaming: bool = False
    decimal_marker: Callable[[int], sympy.Expr] | None = None
    used_names: set[str] = field(default_factory=set, compare=False)
    fixed_sizes: dict[str, int] = field(default_factory=dict, compare=False)

    def find_matches(self, spelling: str) -> list[str]:
        """Return `[spelling]` if that exact name is defined, or else all names with equivalent spellings."""
        if spelling in self.names:
            return [spelling]
        return self._by_canonical_name.get(canonicalize_name(spelling), [])

    @cached_property
    def _by_canonical_name(self) -> dict[str, list[str]]:
        names_by_key: dict[str, list[str]] = {}
        for name in self.names:
            names_by_key.setdefault(canonicalize_name(name), []).append(name)
        return names_by_key
