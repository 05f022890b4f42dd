"""The `closedform structure` subcommand."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from closedform.cli import options
from closedform.errors import ClosedFormError, ModelError
lazy import closedform as cf
lazy from closedform.cli import formula_output, value_output
lazy from closedform.model.model import Model
lazy from closedform.model.serialization import format_model_file

DEFAULT_QUANTITIES = ("pi", "C_mu", "chi", "markov_order", "cryptic_order")


def structure(
    model: options.ModelArgument,
    minimize: Annotated[
        bool, typer.Option("--minimize", help="Write the minimal unifilar machine as a model file.")
    ] = False,
    reverse: Annotated[
        bool,
        typer.Option(
            "--reverse", help="Write the time-reversed model; with --minimize, its minimal machine."
        ),
    ] = False,
    other: Annotated[
        str | None,
        typer.Option(
            "--same-as", metavar="OTHER", help="Exit with 0 if OTHER gives the same process, else 1."
        ),
    ] = None,
    at: options.PointOption = None,
    settings: options.SetOption = None,
    output_format: options.FormatOption = None,
    output: options.OutputOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Compute structural quantities, minimize or reverse a model, or compare two processes."""
    if other is not None and (minimize or reverse):
        raise ModelError("--same-as compares the models as they are. Leave out --minimize and --reverse.")
    if output_format is not None and (minimize or reverse or other is not None):
        raise ModelError(
            "--format applies to the quantities, not to a machine or a comparison. Leave it out."
        )
    loaded_model, point = options.load_model(model, settings), options.parse_assignments(at)
    with cf.allow(states=max_states, seconds=time_limit):
        if other is not None:
            comparison = cf.same_process(loaded_model, other, point)
            options.write_result(str(comparison), output)
            raise typer.Exit(0 if comparison else 1)
        if minimize or reverse:
            if reverse:
                loaded_model, point = cf.reverse(loaded_model, point), {}
            options.write_result(
                format_model_file(cf.minimize(loaded_model, point) if minimize else loaded_model), output
            )
            return
        result, error_messages = _compute_and_format(
            loaded_model, point, options.select_format(output_format, output, options.EXTENSIONS), time_limit
        )
    if result:
        options.write_result(result, output)
    for message in dict.fromkeys(error_messages):
        options.print_message(message)
    if error_messages:
        raise typer.Exit(3)


def _compute_and_format(
    model: Model, point: Mapping[str, str], output_format: options.OutputFormat, timeout_seconds: float | None
) -> tuple[str, list[str]]:
    """Return the formatted formulas, or values if `point` is given, and the messages of any failures."""
    results: dict[str, Any] = {}
    error_messages = []
    for name in DEFAULT_QUANTITIES:
        try:
            with options.apply_quantity_timeout(timeout_seconds):
                results[name] = cf.evaluate(model, name, point) if point else cf.derive(model, name)
        except ClosedFormError as error:
            # Every model has the first quantity, so invalid input fails there.
            if name == DEFAULT_QUANTITIES[0] and isinstance(error, ModelError):
                raise
            error_messages.append(str(error))
    if not results:
        return "", error_messages
    if point:
        return value_output.format_values(model, point, results, output_format, None), error_messages
    return formula_output.format_formulas(model, list(results.values()), output_format), error_messages
