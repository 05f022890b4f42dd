"""The `closedform mle` subcommand."""

from closedform.cli import estimation_options, options
lazy import closedform as cf
lazy from closedform.cli.value_output import format_values


def mle(
    model: options.ModelArgument,
    length: estimation_options.LengthOption,
    at: options.PointOption = None,
    samples: estimation_options.SamplesOption = "1",
    settings: options.SetOption = None,
    output_format: options.FormatOption = None,
    output: options.OutputOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Compute the exact bias and variance of the maximum-likelihood estimator."""
    output_format = options.select_format(output_format, output, options.EXTENSIONS)
    loaded_model, point = options.load_model(model, settings), options.parse_assignments(at)
    with cf.allow(seconds=time_limit):
        moments = cf.mle_moments(loaded_model, point, length, samples)
    values = {"bias": moments.bias, "variance": moments.variance, "mse": moments.mean_squared_error}
    options.write_result(format_values(loaded_model, point, values, output_format, None), output)
