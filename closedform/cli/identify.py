"""The `closedform identify` subcommand."""

from enum import StrEnum
from typing import Annotated

import typer

from closedform.cli import latex_options, options
lazy import closedform as cf
lazy from closedform.cli.value_output import convert_value_to_json


class IdentifyFormat(StrEnum):
    text = "text"
    latex = "latex"
    json = "json"


_EXTENSIONS = {".txt": IdentifyFormat.text, ".tex": IdentifyFormat.latex, ".json": IdentifyFormat.json}


def identify(
    model: options.ModelArgument,
    quantity: Annotated[
        str | None, typer.Argument(help="f or F_L. [default: F_L if --at gives L, else f]")
    ] = None,
    at: options.PointOption = None,
    settings: options.SetOption = None,
    output_format: Annotated[
        IdentifyFormat | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: text]")
    ] = None,
    output: options.OutputOption = None,
    width: latex_options.WidthOption = None,
    names: latex_options.NamesOption = None,
    label: latex_options.LabelOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Compute the rank of a Fisher matrix, and the directions that it cannot identify."""
    output_format = options.select_format(output_format, output, _EXTENSIONS)
    latex_options.parse_latex_options(output_format, width, names, label)
    loaded_model, point = options.load_model(model, settings), options.parse_assignments(at)
    with cf.allow(states=max_states, seconds=time_limit):
        name = quantity or ("F_L" if "L" in point else "f")
        try:
            result = cf.identifiability(loaded_model, name, point)
        except cf.NoFormula as error:
            if point:
                raise
            example = ",".join(f"{x}={value}" for x, value in {**loaded_model.example, "L": 10}.items())
            error.suggestions = (f"Give a point and a length, such as --at {example}",)
            raise
    if output_format is IdentifyFormat.latex:
        options.write_result(
            result.latex(width=width, names=options.parse_assignments(names), label=label), output
        )
        return
    if output_format is IdentifyFormat.text:
        options.write_result(str(result), output)
        return
    data = {
        "model": loaded_model.name,
        "at": point,
        **vars(result),
        "null_space": [convert_value_to_json(direction, None) for direction in result.null_space],
        "eigenvalues": [convert_value_to_json(eigenvalue, None) for eigenvalue in result.eigenvalues],
        "pseudo_inverse": convert_value_to_json(result.pseudo_inverse, None),
        "unsolved": [str(polynomial) for polynomial in result.unsolved],
    }
    options.write_result(options.format_json(data), output)
