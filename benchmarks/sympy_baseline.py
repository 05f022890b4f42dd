"""The speed baseline: the closed form of f_L as an expert would get it from SymPy alone.

Mixed states over QQ(theta) with DomainMatrix, sparse elimination for the generating function,
then partial fractions by hand. Of four solvers and two ways to split, this pair was the fastest.
It handles stationary starts, finite MSPs and simple poles, and does no simplification or printing.
"""

from itertools import combinations_with_replacement

import sympy as sp
from sympy import QQ
from sympy.polys.matrices import DomainMatrix as DM

z, L = sp.Symbol("z"), sp.Symbol("L", integer=True, positive=True)


def enumerate_mixed_states(edges, K):
    """Return the edges (i, j, probability) of the mixed-state presentation; 0 is the start."""
    state_indices = {s: i for i, s in enumerate(dict.fromkeys(e[0] for e in edges))}
    n, T = len(state_indices), {}
    for a, x, b, w in edges:
        T.setdefault(x, {}).setdefault(state_indices[a], {})[state_indices[b]] = K.convert(w)
    T = [DM(t, (n, n), K) for t in T.values()]
    pi = (sum(T[1:], T[0]) - DM.eye(n, K)).transpose().nullspace(divide_last=True).to_sparse()
    total = lambda v: sum(v.to_dok().values(), K.zero)
    key = lambda v: frozenset(v.to_dok().items())
    states = [pi * (1 / total(pi))]
    seen, transitions = {key(states[0]): 0}, []
    for i, eta in enumerate(states):
        for t in T:
            v = eta * t
            if w := total(v):
                v = v * (1 / w)
                j = seen.setdefault(key(v), len(states))
                if j == len(states):
                    states.append(v)
                transitions.append((i, j, w))
    return len(states), transitions


def compute_generating_functions(n, transitions, K):
    pairs = list(combinations_with_replacement(K.gens, 2))
    F = QQ.frac_field(*K.symbols, z)
    embed = lambda w: w.set_field(F.field)
    A = {(i, i): F.one for i in range(n)}
    f = [[K.zero] * len(pairs) for _ in range(n)]
    for i, j, w in transitions:
        A[i, j] = A.get((i, j), F.zero) - F.gens[-1] * embed(w)
        for k, (a, b) in enumerate(pairs):
            f[i][k] += w.diff(a) * w.diff(b) / w
    # Late states first: elimination then follows the chains backwards with little fill-in.
    A = DM.from_dok({(n - 1 - i, n - 1 - j): w for (i, j), w in A.items()}, (n, n), F)
    f = DM([[embed(w) for w in row] for row in f[::-1]], (n, len(pairs)), F).to_sparse()
    return eliminate_unknowns(A.hstack(f).to_dod(), n, len(pairs), F), F


def eliminate_unknowns(rows, n, k, F):
    """Hand-written sparse elimination, least fill-in first. Only the last unknown is needed."""
    cols = {j: set() for j in range(n + k)}
    for i, row in rows.items():
        for j in row:
            cols[j].add(i)
    remaining = set(range(n - 1))
    while remaining:
        s = min(remaining, key=lambda s: ((len(rows[s]) - 1) * (len(cols[s]) - 1), s))
        remaining.remove(s)
        row = rows.pop(s)
        for j in row:
            cols[j].discard(s)
        pivot = row.pop(s)
        for i in cols.pop(s):
            c = rows[i].pop(s) / pivot
            for j, w in row.items():
                rows[i][j] = rows[i].get(j, F.zero) - c * w
                cols[j].add(i)
    return [rows[n - 1].get(n + j, F.zero) / rows[n - 1][n - 1] for j in range(k)]


def compute_partial_fractions(G, K, F):
    """Partial fractions: factor the denominator, divide, and invert each cofactor."""
    R = K[z]
    lift = lambda P: _lift_polynomial(P, K, R)
    num, den = lift(G.numer), lift(G.denom)
    poly, rem = divmod(num, den)
    terms = []
    for g, m in G.denom.factor_list()[1]:
        g = lift(g) ** m
        if g.degree() > 0:
            s, _ = (den.quo(g) % g).half_gcdex(g)
            terms.append((rem * s % g, g))
    return poly, terms


def _lift_polynomial(P, K, R):
    rows = {}
    for m, c in P.items():
        rows.setdefault(m[-1:], {})[m[:-1]] = c
    return R.ring({m: K.field(K.field.ring(c)) for m, c in rows.items()})


def build_closed_form(poly, terms, K):
    """f_L as Kronecker deltas plus powers of eigenvalues."""
    R, r = K[z], sp.Dummy("r")
    parts = [K.to_sympy(c) * sp.KroneckerDelta(L, m[0] + 1) for m, c in poly.items()]
    for num, den in terms:
        if den.degree() == 1:
            root = -den.coeff(1) / den.LC
            parts.append(K.to_sympy(-num.LC / den.LC) * K.to_sympy(1 / root) ** L)
        else:
            res = (-R.to_sympy(num) / R.to_sympy(den.diff(R.gens[0]))).subs(z, r)
            parts.append(sp.RootSum._new(sp.PurePoly(R.to_sympy(den), z), sp.Lambda(r, res * r**-L), False))
    return sp.Add(*parts)


def derive_myopic_rate(edges):
    """Return the upper triangle of f_L, row by row."""
    K = QQ.frac_field(*sorted(set().union(*(e[3].free_symbols for e in edges)), key=str))
    functions, F = compute_generating_functions(*enumerate_mixed_states(edges, K), K)
    return [build_closed_form(*compute_partial_fractions(G, K, F), K) for G in functions]
