"""The `closedform spectrum` subcommand."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

import typer
lazy import sympy

from closedform.cli import options
from closedform.cli.options import OutputFormat
from closedform.errors import ModelError
lazy import closedform as cf
lazy from closedform.analysis.spectrum import Spectrum
lazy from closedform.analysis.spectrum_formatting import SpectrumFormatter
lazy from closedform.model.matrices import parse_matrix_literal
lazy from closedform.printing import api
lazy from closedform.printing.python_printer import format_python_module
lazy from closedform.results.formula import Formula


def spectrum(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="A catalog name, or the path of a model file.")
    ] = None,
    matrix: Annotated[
        str | None, typer.Option(metavar="'[[1-p,p],[1,0]]'", help="A square matrix, instead of a model.")
    ] = None,
    projectors: Annotated[bool, typer.Option("--projectors", help="Add projectors and companions.")] = False,
    jordan: Annotated[bool, typer.Option("--jordan", help="Add P and J, with W P = P J.")] = False,
    drazin: Annotated[bool, typer.Option("--drazin", help="Add the Drazin inverse.")] = False,
    power: Annotated[bool, typer.Option("--power", help="Add W^L in closed form.")] = False,
    split: Annotated[
        bool, typer.Option("--split", help="Add the ephemeral and persistent parts of f_L and h_L.")
    ] = False,
    at: options.PointOption = None,
    settings: options.SetOption = None,
    output_format: options.FormatOption = None,
    output: options.OutputOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Compute the eigenvalues and spectral operators of a model's W, or of a matrix."""
    output_format = options.select_format(output_format, output, options.EXTENSIONS)
    if (model is None) == (matrix is None):
        raise ModelError("Give either a model or --matrix, as in --matrix '[[1-p,p],[1,0]]'.")
    if matrix is not None and (settings or split):
        raise ModelError("--set and --split need a model. To give a matrix's names values, use --at.")
    source = parse_matrix_literal(matrix or "") if model is None else options.load_model(model, settings)
    flags = {"projectors": projectors, "jordan": jordan, "drazin": drazin, "power": power}
    operator_names = [name for name, is_set in flags.items() if is_set]
    with cf.allow(states=max_states, seconds=time_limit):
        decomposition = cf.spectrum(source, options.parse_assignments(at))
        rates = (
            []
            if not split
            else ["f_L", "h_L"]
            if decomposition.model and decomposition.model.parameters
            else ["h_L"]
        )
        parts = [part(rate) for rate in rates for part in (decomposition.ephemeral, decomposition.persistent)]
        format_result = {OutputFormat.json: _format_json, OutputFormat.sympy: _format_python}.get(
            output_format
        )
        result = (
            format_result(decomposition, operator_names, parts)
            if format_result
            else _format_blocks(decomposition, operator_names, parts, output_format is OutputFormat.latex)
        )
    options.write_result(result, output)


def _format_blocks(
    decomposition: Spectrum, operator_names: Collection[str], parts: Sequence[Formula], is_latex: bool
) -> str:
    report = SpectrumFormatter(decomposition, is_latex)
    blocks = [*report.format_eigenvalues()]
    blocks += report.format_projectors() if "projectors" in operator_names else ()
    blocks += report.format_jordan_form() if "jordan" in operator_names else ()
    blocks += (
        report.format_matrix("W^D", r"W^{\mathcal{D}}", decomposition.drazin())
        if "drazin" in operator_names
        else ()
    )
    blocks += report.format_matrix("W^L", "W^{L}", decomposition.power()) if "power" in operator_names else ()
    format_equation = report.layout.format_display if is_latex else report.layout.format_text
    return "\n\n".join([*blocks, *(format_equation(part.build_equation()) for part in parts)])


def _compute_operators(decomposition: Spectrum, operator_names: Collection[str]) -> dict[str, Any]:
    """Return the requested operators by name. Eigenvalues are indexed from 0."""
    results = {"W": decomposition.matrix}
    for eigenvalue_index, value in enumerate(
        decomposition.eigenvalues if "projectors" in operator_names else ()
    ):
        results[f"projector_{eigenvalue_index}"] = decomposition.projector(value)
        results |= {
            f"companion_{eigenvalue_index}_{k}": decomposition.companion(value, k)
            for k in range(1, decomposition.index(value))
        }
    results |= zip("PJ", decomposition.jordan(), strict=True) if "jordan" in operator_names else ()
    operators = {"drazin": decomposition.drazin, "power": decomposition.power}
    return results | {name: compute() for name, compute in operators.items() if name in operator_names}


def _format_conditions(decomposition: Spectrum, operator_names: Collection[str]) -> list[str]:
    return [
        *map(str, decomposition.jordan_conditions if "jordan" in operator_names else decomposition.conditions)
    ]


def _format_python(decomposition: Spectrum, operator_names: Collection[str], parts: Sequence[Formula]) -> str:
    table = sympy.ImmutableMatrix(
        [
            [value, multiplicity, decomposition.index(value)]
            for value, multiplicity in decomposition.eigenvalues.items()
        ]
    )
    results = {
        "eigenvalues": table,
        **_compute_operators(decomposition, operator_names),
        **{part.name: part.expr for part in parts},
    }
    comments = {name: list[str]() for name in results}
    comments["eigenvalues"] = [
        "eigenvalue, multiplicity, index",
        *(f"for {c}" for c in _format_conditions(decomposition, operator_names)),
    ]
    comments |= {part.name: [f"for {condition}" for condition in part.conditions] for part in parts}
    return format_python_module(results, comments)


def _format_json(decomposition: Spectrum, operator_names: Collection[str], parts: Sequence[Formula]) -> str:
    eigenvalues = [
        {
            "sympy": str(value),
            "latex": api.format_latex(value),
            "multiplicity": multiplicity,
            "index": decomposition.index(value),
        }
        for value, multiplicity in decomposition.eigenvalues.items()
    ]
    return options.format_json(
        {
            "eigenvalues": eigenvalues,
            "characteristic_polynomial": str(decomposition.characteristic_polynomial()),
            "conditions": _format_conditions(decomposition, operator_names),
            **{
                name: [[*map(str, row)] for row in x.tolist()]
                for name, x in _compute_operators(decomposition, operator_names).items()
            },
            **{
                part.name: {
                    "sympy": str(part.expr),
                    "latex": part.latex(),
                    "conditions": [*map(str, part.conditions)],
                }
                for part in parts
            },
        }
    )
