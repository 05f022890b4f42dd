"""Shannon entropy, in bits (Riechers 2023, Eq. 35)."""

from collections.abc import Callable, Collection, Iterable, Sequence

from sympy import Expr

from closedform.algebra import logarithms
from closedform.algebra.factored_expressions import ExpressionBuilder, assemble_sum
from closedform.algebra.linear import add_to_entry
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.sympy_functions import BinaryEntropy, Log2
from closedform.quantities.measures.measure import Measure, Scalar, TermCoefficients
from closedform.quantities.metadata import Aggregation, Unit
from closedform.representations.linear import LinearRepresentation


class ShannonEntropy(Measure):
    description = "entropy"
    unit = Unit.BITS
    quantity_names = frozendict(
        {
            Aggregation.RATE: "h",
            Aggregation.INCREMENT: "h_L",
            Aggregation.BLOCK: "H_L",
            Aggregation.EXCESS: "E",
            Aggregation.BLOCK_EXCESS: "E_L",
            Aggregation.CESARO_MEAN: "h_cesaro",
            Aggregation.EPHEMERAL: "h_L_ephemeral",
            Aggregation.PERSISTENT: "h_L_persistent",
            Aggregation.TRANSIENT: "T",
        }
    )
    obeys_chain_rule = True
    # The entropy rate of the symbols is that of the hidden path, which they determine up to its first state.
    rate_requires_synchronization = False

    def compute_outcome_term[T: Scalar](
        self, components: Sequence[T], log2: Callable[[T], T]
    ) -> list[list[T]]:
        return [[-components[0] * log2(components[0])]]

    def compute_exact_term(
        self, row: Collection[RationalFunction], machine: LinearRepresentation
    ) -> TermCoefficients:
        return (
            to_term_coefficients(
                logarithms.compute_exact_entropy((P.value for P in row), machine.expression_builder)
            )
            if len(row) > 1
            else {}
        )

    def build_compact_sum(
        self,
        weighted_rows: Iterable[tuple[RationalFunction, Sequence[RationalFunction]]],
        expression_builder: ExpressionBuilder,
    ) -> Expr:
        """Return the sum with unfactored logarithms, and one binary entropy for each two-outcome row."""
        coefficients: dict[Expr, RationalFunction] = {}
        for weight, row in weighted_rows:
            if len(row) == 2:
                shortest = min(row, key=lambda P: (P.count_terms(), str(P.num)))
                add_to_entry(
                    coefficients, BinaryEntropy(expression_builder.build_expression(shortest)), weight
                )
            else:
                for P in row:
                    add_to_entry(coefficients, Log2(expression_builder.build_expression(P)), -weight * P)
        return assemble_sum(
            expression_builder.build_product(expression_builder.factor_element(x), entropy)
            for entropy, x in coefficients.items()
        )


def to_term_coefficients(logs: logarithms.LogarithmSum) -> TermCoefficients:
    return {((0, 0), key): value for key, value in logs.items()}


SHANNON = ShannonEntropy()
