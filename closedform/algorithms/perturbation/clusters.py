"""Expansions from a sum over the finitely many words that do not synchronize up to the requested order.

With φ the measure's term of a word's probability, J_m = Σφ(amb) - Σφ(am) - Σφ(mb) + φ(m), summed over the
symbols a and b. The rate is Σφ(a) + Σ_m J_m, and the excess is -Σ_m (|m| + 1) J_m. J_m has the order of the
second singular value of T_m, which never decreases when m is extended.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, combinations_with_replacement, product

from sympy import Expr, S

from closedform.algebra.linear import SparseVector, add_to_entry, multiply_vector_matrix
from closedform.algebra.logarithms import combine_linearly
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.univariate import collect_powers_of_z
from closedform.algorithms.perturbation.laurent_series import LaurentSeries, Terms
from closedform.algorithms.perturbation.local_model import LocalModel, Matrix, SeriesVector
from closedform.algorithms.perturbation.truncated_series import PowerSeries, TruncatedRing
from closedform.errors import TooLarge
from closedform.limits import check_deadline
from closedform.results.formula_builder import Entry

MAX_WORDS = 200_000

type Word = tuple[int, ...]


class ClusterSum:
    """The sum up to t^order: of the entropy in nats, or else of the Fisher information.

    A series is a field element that is a polynomial in the auxiliary variable, which denotes t.
    """

    def __init__(self, model: LocalModel, order: int, parameter_count: int) -> None:
        self.model, self.field, self.order, self.parameter_count = model, model.field, order, parameter_count
        parameters = model.machine.field.parameters[:parameter_count]
        # Only t d/dt preserves the valuation of a word's probability, so each d/dt costs one order. The
        # same holds for a parameter that the center depends on.
        offset = model.neighborhood.variable - model.neighborhood.center
        self.pole_order = 2 if offset.has(*parameters) else 0
        self.precision = order + self.pole_order + 1
        self._modulus = self.field.z.num**self.precision
        components = range(1 + parameter_count)
        self._matrices: list[list[Matrix]] = [
            [
                {source: self._convert_vector(row) for source, row in matrix.items()}
                for matrix in model.expand_matrices(self.precision - 1, component)
            ]
            for component in components
        ]
        self._symbols = range(len(self._matrices[0]))
        self._forward_vectors: dict[Word, list[SparseVector]] = {
            (): [self._convert_vector(model.expand_initial_vector(self.precision - 1, c)) for c in components]
        }

    def _convert_vector(self, vector: SeriesVector) -> SparseVector:
        return {
            state: self.field.sum(x * self.field.z**power for (power,), x in series.items())
            for state, series in vector.items()
            if series
        }

    def _truncate_vector(self, vector: Mapping[int, RationalFunction]) -> SparseVector:
        remainders = ((i, x.num % self._modulus, x.den) for i, x in vector.items())
        return {i: self.field.from_fraction(num, den) for i, num, den in remainders if not num.is_zero()}

    def _is_relevant(self, rows: list[SparseVector]) -> bool:
        """Return whether the second singular value of the matrix `rows` is nonzero within the precision."""
        if len(rows) < 2:
            return False
        bound = self.precision + min(_get_valuation(x) for row in rows for x in row.values())
        zero = self.field.zero
        for first, second in combinations(rows, 2):
            for i, j in combinations(first.keys() | second.keys(), 2):
                minor = first.get(i, zero) * second.get(j, zero) - first.get(j, zero) * second.get(i, zero)
                if minor and _get_valuation(minor) < bound:
                    return True
        return False

    def _generate_middle_words(self) -> Iterator[Word]:
        level: dict[Word, list[SparseVector]] = {
            (): [{i: self.field.one} for i in range(self.model.state_count)]
        }
        word_count = 0
        while level:
            yield from level
            if (word_count := word_count + len(level)) > MAX_WORDS:
                raise TooLarge(f"Order {self.order} needs over {MAX_WORDS:,} words.", "Lower the order.")
            next_level = {}
            for (word, rows), symbol in product(level.items(), self._symbols):
                check_deadline()
                if (*word, symbol)[1:] in level:
                    images = (multiply_vector_matrix(row, self._matrices[0][symbol]) for row in rows)
                    if self._is_relevant(image := [*filter(None, map(self._truncate_vector, images))]):
                        next_level[*word, symbol] = image
            level = next_level

    def _compute_word_weights(self, is_excess: bool) -> Counter[Word]:
        letters = [(symbol,) for symbol in self._symbols]
        weights: Counter[Word] = Counter(() if is_excess else letters)
        for middle in self._generate_middle_words():
            weight = -len(middle) - 1 if is_excess else 1
            weights[middle] += weight
            for a in letters:
                weights[a + middle] -= weight
                weights[middle + a] -= weight
                for b in letters:
                    weights[a + middle + b] += weight
        return weights

    def _compute_forward_vectors(self, word: Word) -> list[SparseVector]:
        """Return the joint probability of `word` and each state, followed by its derivatives."""
        if word not in self._forward_vectors:
            vectors = self._compute_forward_vectors(word[:-1])
            images = [multiply_vector_matrix(vector, self._matrices[0][word[-1]]) for vector in vectors]
            for image, matrices in zip(images[1:], self._matrices[1:], strict=True):
                for state, x in multiply_vector_matrix(vectors[0], matrices[word[-1]]).items():
                    add_to_entry(image, state, x)
            self._forward_vectors[word] = [*map(self._truncate_vector, images)]
        return self._forward_vectors[word]

    def _generate_word_terms(self, components: tuple[RationalFunction, ...]) -> Iterator[tuple[Entry, Terms]]:
        """Yield φ for a word whose probability and gradient are `components`."""
        valuation = _get_valuation(components[0])
        unit = _shift_series(components[0], valuation)
        if not self.parameter_count:
            ring = TruncatedRing(self.field, self.order - valuation)
            logarithm: dict[Expr, PowerSeries] = defaultdict(dict)
            for (power, basis), x in self.model.neighborhood.build_log_terms(valuation, ring, unit).items():
                logarithm[basis][power,] = -x
            for basis, series in logarithm.items():
                yield (0, 0), {(k + valuation, basis): x for (k,), x in ring.multiply(series, unit).items()}
        gradient = {m: x for m, x in enumerate(components[1:]) if x}
        for m, n in combinations_with_replacement(gradient, 2):
            first, second = _get_valuation(gradient[m]), _get_valuation(gradient[n])
            if (shift := first + second - valuation) <= self.order:
                series = TruncatedRing(self.field, self.order - shift).multiply(
                    _shift_series(gradient[m], first), _shift_series(gradient[n], second), unit
                )
                yield (m, n), {(k + shift, S.One): x for (k,), x in series.items()}

    def expand_quantity(self, is_excess: bool) -> dict[Entry, LaurentSeries]:
        weights: Counter[tuple[RationalFunction, ...]] = Counter()
        for word, weight in self._compute_word_weights(is_excess).items():
            check_deadline()
            if weight and (vectors := self._compute_forward_vectors(word))[0]:
                weights[tuple(self.field.sum(vector.values()) for vector in vectors)] += weight
        parts: dict[Entry, list[tuple[RationalFunction, Terms]]] = defaultdict(list)
        for components, weight in weights.items():
            for entry, terms in self._generate_word_terms(components) if weight else ():
                parts[entry].append((self.field.from_integers(weight), terms))
        has_logarithm = not self.parameter_count and not self.model.neighborhood.is_interior
        parts.setdefault((0, 0), [])
        return {
            entry: LaurentSeries(combine_linearly(terms), self.order + 1, has_logarithm)
            for entry, terms in parts.items()
        }


def _get_valuation(series: RationalFunction) -> int:
    return int(series.num.term_content().degrees()[-1])


def _shift_series(series: RationalFunction, valuation: int) -> PowerSeries:
    return {(power - valuation,): x for power, x in collect_powers_of_z(series).items()}
