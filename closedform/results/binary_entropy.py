"""Rewrite a sum of logarithms in terms of the binary entropy H(p), if the result is shorter."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sympy import Expr, count_ops

from closedform.algebra.factored_expressions import ExpressionBuilder, FactoredProduct
from closedform.algebra.logarithms import (
    LogarithmSum,
    combine_linearly,
    compute_exact_entropy,
    factor_logarithm_term,
)
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.sympy_functions import BinaryEntropy

ScaledTerms = list[tuple[FactoredProduct, Expr]]  # a sum of coefficient * expression

# Sums with more terms are not rewritten, since each candidate costs one pass over the terms.
_MAX_LOG_TERMS = 40
_TERM_COST = 6
_MAX_WEIGHT_SIZE = 30  # a larger weight is tried only if it removes two logarithms


class EntropyRewriter:
    """Rewrites sums of logarithms with the binary entropies of the two-outcome `distributions`.

    `model_forms` maps a probability to its expression in the model, which is used if it is shorter.
    """

    def __init__(
        self,
        expression_builder: ExpressionBuilder,
        distributions: Iterable[Sequence[RationalFunction]],
        model_forms: Mapping[RationalFunction, Expr] | None = None,
    ) -> None:
        self._model_forms = model_forms or {}
        self._expression_builder = expression_builder
        self._one = expression_builder.field.one
        binary_distributions = {
            frozenset(row) for row in distributions if len(row) == 2 and not row[0].is_number()
        }
        self._candidates = {
            min(pair, key=_get_complexity_key): compute_exact_entropy(pair, expression_builder)
            for pair in sorted(binary_distributions, key=_get_distribution_sort_key)
        }

    def build_terms(self, logs: LogarithmSum) -> ScaledTerms:
        """Return the terms of `logs`, after greedily extracting the binary entropies that shorten it most."""
        entropy_weights: dict[RationalFunction, RationalFunction] = {}
        # With radicals, a logarithm has no unique factorization, so a partial extraction does not simplify.
        if self._expression_builder.field.radicals and (weights := self._find_exact_weights(logs)):
            entropy_weights, logs = weights, {}
        while 1 < len(logs) <= _MAX_LOG_TERMS and (
            extractions := self._list_extractions(logs, entropy_weights)
        ):
            cost, p, weight, remainder = min(extractions, key=lambda extraction: extraction[0])
            if cost >= _compute_cost(logs.values()):
                break
            entropy_weights[p], logs = weight, remainder
        entropies = [
            (
                self._expression_builder.factor_element(weight),
                BinaryEntropy(self._build_probability(p)),
            )
            for p, weight in entropy_weights.items()
        ]
        return entropies + [
            factor_logarithm_term(key, value, self._expression_builder) for key, value in logs.items()
        ]

    def _build_probability(self, p: RationalFunction) -> Expr:
        expression = self._expression_builder.build_expression(p)
        model_forms = (
            [self._model_forms[x] for x in (p, 1 - p) if x in self._model_forms] if self._model_forms else []
        )
        return min([expression, *model_forms], key=count_ops) if model_forms else expression

    def _find_exact_weights(self, logs: LogarithmSum) -> dict[RationalFunction, RationalFunction]:
        """Return the weights with `logs` = Σ weight * H(p), or {} if that fails or is not shorter."""
        use_counts = Counter(key for entropy_logs in self._candidates.values() for key in entropy_logs)
        weights = {}
        for p, entropy_logs in self._candidates.items():
            if entropy_keys := [key for key in entropy_logs if use_counts[key] == 1 and key in logs]:
                weights[p] = logs[entropy_keys[0]] / entropy_logs[entropy_keys[0]]
        is_exact = combine_linearly((weight, self._candidates[p]) for p, weight in weights.items()) == logs
        return weights if is_exact and len(weights) < len(logs) else {}

    def _list_extractions(
        self, logs: LogarithmSum, extracted: Iterable[RationalFunction]
    ) -> list[tuple[int, RationalFunction, RationalFunction, LogarithmSum]]:
        """Return (cost, p, weight, remainder) for each possible extraction of weight * H(p)."""
        extractions = []
        for p, entropy_logs in self._candidates.items():
            if p not in extracted and sum(key not in logs for key in entropy_logs) <= 1:
                shared_logs = {key: logs[key] for key in entropy_logs if key in logs}
                for weight, count in Counter(x / entropy_logs[key] for key, x in shared_logs.items()).items():
                    if count > 1 or weight.count_terms() <= _MAX_WEIGHT_SIZE:
                        residual = combine_linearly([(self._one, shared_logs), (-weight, entropy_logs)])
                        remainder = {
                            k: x
                            for k, x in (logs | residual).items()
                            if k in residual or k not in entropy_logs
                        }
                        extractions.append(
                            (
                                _compute_cost([weight, *remainder.values()]) + p.count_terms() - 2,
                                p,
                                weight,
                                remainder,
                            )
                        )
        return extractions


def _compute_cost(coefficients: Iterable[RationalFunction]) -> int:
    return sum(_TERM_COST + value.count_terms() for value in coefficients)


def _get_complexity_key(p: RationalFunction) -> tuple[int, bool, str]:
    return p.count_terms(), p.num.is_constant(), str(p.num)


def _get_distribution_sort_key(pair: frozenset[RationalFunction]) -> tuple[int, bool, str]:
    return min(map(_get_complexity_key, pair))
