"""The `closedform verify` subcommand."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from closedform.cli import options
from closedform.errors import ModelError
from closedform.limits import MAX_FORMULA_CHARACTERS
lazy import closedform as cf

# A formula may start with a minus sign, so this subcommand has no one-letter options, not even -h.
CONTEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
_EXIT_STATUSES = {"proved": 0, "refuted": 1, "undecided": 3}


class Format(StrEnum):
    text = "text"
    json = "json"


def verify(
    model: options.ModelArgument,
    quantity: Annotated[
        str,
        typer.Argument(
            help="Such as f_L, 'f[p,q]', W, eigenvalues, information, 'belief(0^n)' or 'P(0|1 0^n)'."
        ),
    ],
    formula: Annotated[
        str, typer.Argument(help="Plain text or LaTeX, in single quotes; - reads standard input.")
    ],
    entry: Annotated[str | None, typer.Option(metavar="p,q", help="Check this entry alone.")] = None,
    at: options.PointOption = None,
    word: Annotated[str | None, typer.Option(help="The word of belief, probability or matrix.")] = None,
    symbol: Annotated[str | None, typer.Option(help="With probability: the symbol after the word.")] = None,
    names: Annotated[
        list[str] | None, typer.Option(metavar="f=I,L=n", help="The paper's notation for the model's names.")
    ] = None,
    unit: Annotated[str | None, typer.Option(metavar="bits|nats", help="The unit of entropies.")] = None,
    tolerance: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="The absolute error of a value.")
    ] = None,
    preamble: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A LaTeX file that defines macros.")
    ] = None,
    settings: options.SetOption = None,
    reference: options.ReferenceOption = None,
    reference_settings: options.ReferenceSetOption = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="[default: text]")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write this file, .txt or .json.")] = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Prove or refute a formula from your notes or your paper."""
    output_format = options.select_format(output_format, output, {".txt": Format.text, ".json": Format.json})
    loaded_model, point = (
        options.load_model(model, settings, reference, reference_settings),
        options.parse_assignments(at),
    )
    text = _read_standard_input() if formula == "-" else formula
    with cf.allow(states=max_states, seconds=time_limit):
        verdict = cf.verify(
            loaded_model,
            quantity,
            text,
            entry=entry,
            at=point,
            word=word,
            symbol=symbol,
            names=options.parse_assignments(names),
            unit=unit,
            tolerance=tolerance,
            preamble=_read_preamble(preamble) if preamble else None,
        )
    options.write_result(
        options.format_json(verdict.to_dict()) if output_format is Format.json else str(verdict), output
    )
    raise typer.Exit(_EXIT_STATUSES[verdict.status])


def _read_preamble(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _read_standard_input() -> str:
    try:
        return sys.stdin.read(MAX_FORMULA_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ModelError("The formula is not UTF-8 text. Save it as UTF-8.") from None
