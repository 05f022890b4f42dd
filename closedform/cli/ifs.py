"""The `closedform ifs` subcommand."""

from closedform.cli import options
lazy import closedform as cf


def ifs(
    model: options.ModelArgument,
    at: options.PointOption = None,
    settings: options.SetOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Test whether the mixed states are minimal, and whether their maps satisfy the open set condition."""
    with cf.allow(states=max_states, seconds=time_limit):
        system = cf.ifs(options.load_model(model, settings), options.parse_assignments(at))
        result = f"mixed states: {system.minimality}\nopen set condition: {system.open_set_condition}"
    options.write_result(result, None)
