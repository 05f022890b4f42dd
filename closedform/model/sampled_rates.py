"""The discrete-time model of a jump process whose output is read at a fixed interval."""

import sympy

from closedform.algebra import balls
from closedform.algebra.laplace import Mode, invert_transform, transform_propagated_vector
from closedform.algebra.rational_function import factor_polynomial
from closedform.model.definition import ModelDefinition, define_from_outputs
from closedform.model.model import Model
from closedform.representations.continuous import ContinuousRepresentation

_MAX_STATES = 8  # with more, the closed form of e^(Q interval) is not attempted


def define_sampled_model(model: Model, representation: ContinuousRepresentation) -> ModelDefinition | None:
    """Return the model with the matrix e^(Q interval), or None if Q's eigenvalues are irrational."""
    domain, states = representation.domain, representation.states
    assert representation.interval is not None and representation.outputs is not None
    if len(states) > _MAX_STATES:
        return None
    # Irrational eigenvalues at one point exclude the generic computation, which is much slower.
    is_evaluable = not domain.undefined_functions
    if is_evaluable and not _has_rational_eigenvalues(representation.substitute_point(domain.example)[0]):
        return None
    if not _has_rational_eigenvalues(representation):
        return None
    builder = domain.expression_builder
    interval = builder.build_expression(representation.interval).doit()
    modes: dict[tuple[int, int], list[Mode]] = {
        (source, target): invert_transform(transform)
        for source in range(len(states))
        for target, transform in transform_propagated_vector(
            {source: domain.field.one}, representation.generator
        ).items()
    }
    transition = sympy.zeros(len(states))
    for entry, entry_modes in modes.items():
        transition[entry] = sympy.Add(*(mode.build_expression(builder, interval) for mode in entry_modes))
    # The coefficients have poles where two eigenvalues coincide.
    divisors = {domain.field.from_polynomial(mode.coefficient.den) for x in modes.values() for mode in x}
    conditions = [*domain.inequalities, *domain.build_nonzero_conditions(sorted(divisors, key=repr))]
    has_valid_example = is_evaluable and all(balls.decide_at(x, domain.example) for x in conditions)
    start, symbols = representation.explicit_initial_vector, domain.symbols
    return define_from_outputs(
        transition,
        representation.outputs,
        states,
        start=start and {states[state]: builder.build_expression(P).doit() for state, P in start.items()},
        parameters=[symbols[name] for name in representation.parameters],
        constants=[symbol for name, symbol in symbols.items() if name not in representation.parameters],
        functions=model.definition.functions,
        domain=[x.func(x.lhs.doit(), x.rhs.doit(), evaluate=False) for x in conditions],
        example={name: domain.example[x] for name, x in symbols.items()} if has_valid_example else {},
    )


def _has_rational_eigenvalues(representation: ContinuousRepresentation) -> bool:
    return all(
        factor.degrees()[-1] <= 1
        for source in range(len(representation.states))
        for x in transform_propagated_vector(
            {source: representation.field.one}, representation.generator
        ).values()
        for factor, _ in factor_polynomial(x.den)[1]
    )
