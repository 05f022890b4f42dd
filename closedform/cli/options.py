"""The options that several subcommands share, and the output of results."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from closedform.atomic_write import notify_before_write, write_atomically
from closedform.errors import ModelError
from closedform.limits import apply_timeout
lazy from closedform.engine.arguments import attach_reference
lazy from closedform.model.files import load
lazy from closedform.model.model import Model


class OutputFormat(StrEnum):
    text = "text"
    latex = "latex"
    sympy = "sympy"
    json = "json"


EXTENSIONS = {
    ".txt": OutputFormat.text,
    ".tex": OutputFormat.latex,
    ".py": OutputFormat.sympy,
    ".json": OutputFormat.json,
}


class FormulaFormat(StrEnum):
    """The formats of `derive` and `evaluate`."""

    text = "text"
    latex = "latex"
    sympy = "sympy"
    mathematica = "mathematica"
    json = "json"


FORMULA_EXTENSIONS = {
    **{suffix: FormulaFormat(value) for suffix, value in EXTENSIONS.items()},
    ".wl": FormulaFormat.mathematica,
}

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A catalog name, or the path of a model file.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="M=5,K=3", help="Sizes, or values that fix the model's other names."),
]
PointOption = Annotated[
    list[str] | None,
    typer.Option("--at", metavar="p=1/2,L=7", help="Values of the parameters, the constants and L."),
]
FormatOption = Annotated[
    OutputFormat | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: text]")
]
FormulaFormatOption = Annotated[
    FormulaFormat | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: text]")
]
OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help="Write this file, in the format that its extension names; - is standard output.",
    ),
]
SeedOption = Annotated[int, typer.Option(help="The seed of any simulation.")]
SamplesOption = Annotated[
    str | None,
    typer.Option("--samples", "-N", help="The number of independent sequences; a symbol for derive."),
]
ReferenceOption = Annotated[
    str | None, typer.Option("--reference", metavar="MODEL", help="The second model of kl_rate and kl_L.")
]
ReferenceSetOption = Annotated[
    list[str] | None, typer.Option("--reference-set", metavar="p=q", help="As --set, for the reference.")
]
AlgorithmOption = Annotated[str, typer.Option(help="Use this algorithm instead of selecting one.")]
UnitOption = Annotated[str, typer.Option(metavar="bits|nats", help="The unit of entropies.")]
MaxStatesOption = Annotated[
    int | None, typer.Option(help="Maximum number of estimation states. [default: 5000]")
]
TimeoutOption = Annotated[
    float | None, typer.Option(help="Timeout in seconds for one derivation. [default: 60]")
]


def parse_assignments(options: Iterable[str] | None) -> dict[str, str]:
    """Parse the values of a repeatable option of the form p=1/2,q=1/3."""
    values: dict[str, str] = {}
    for option in options or ():
        for item in re.split(r"[,;\s]+(?=[^\s,;=]+\s*=)", option.strip(", ")):
            name, equals, value = (part.strip() for part in item.partition("="))
            if not (name and equals and value):
                raise ModelError(f"{item!r} is not of the form name=value. Write, for example, p=1/2,q=1/3.")
            if name in values:
                raise ModelError(f"{name} is given twice. Give it once.")
            values[name] = value
    return values


def load_model(
    model: str,
    settings: Iterable[str] | None,
    reference: str | None = None,
    reference_settings: Iterable[str] | None = None,
) -> Model:
    """Load `model`, paired with `reference` if that is given."""
    if reference is None and reference_settings:
        raise ModelError("--reference-set requires a reference model.", "Give --reference.")
    with apply_timeout():
        loaded_reference = (
            None if reference is None else load(reference, **parse_assignments(reference_settings))
        )
        return attach_reference(load(model, **parse_assignments(settings)), loaded_reference)


def apply_quantity_timeout(timeout_seconds: float | None) -> AbstractContextManager[None]:
    """Return the context for one quantity. An explicit --time-limit also covers its numeric work."""
    return nullcontext() if timeout_seconds is None else apply_timeout()


def select_format[Choice](
    explicit_format: Choice | None, output: Path | None, extensions: Mapping[str, Choice]
) -> Choice:
    """Return `explicit_format`, or else the format of the extension of `output`, or else the first format."""
    if explicit_format is not None or output is None:
        return next(iter(extensions.values())) if explicit_format is None else explicit_format
    if output.suffix.lower() not in extensions:
        raise ModelError(
            f"The extension of {output} names no format. Use {', '.join(extensions)}, or give --format."
        )
    return extensions[output.suffix.lower()]


def format_json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False)


def write_result(result: str | bytes, output: Path | None) -> None:
    """Write `result` to the file `output`, or to standard output if that is None."""
    content = result if isinstance(result, bytes) else result.rstrip("\n") + "\n"
    if output is not None:
        write_atomically(output, content)
        return
    notify_before_write()
    if sys.stdout is None:
        raise ModelError("Cannot write the result: standard output is closed. Give --output.")
    try:
        if isinstance(content, bytes):
            sys.stdout.buffer.write(content)
        else:
            sys.stdout.write(content)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # the reader closed the pipe, which needs no message
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # else Python tries again on exit
        raise ModelError(f"Cannot write the result: {error.strerror}. Send it elsewhere.") from None


def print_message(message: object) -> None:
    if sys.stderr is not None:  # else print would write to standard output
        print(message, file=sys.stderr)
