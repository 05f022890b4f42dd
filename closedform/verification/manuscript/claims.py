"""Verification of one equation of a manuscript, with the abbreviations and conditions from its context."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from closedform.errors import ModelError
from closedform.verification.manuscript.abbreviations import Abbreviation, Name, find_used_abbreviations
from closedform.verification.manuscript.equations import Equation
from closedform.verification.report import Outcome

_MAX_DEFINITION_SUBSETS = 6
# These may end a formula, but cannot precede an appended clause.
_FORMULA_END = re.compile(
    r"(?<!\\right)(?<!\\)(?:[.,;]|\\q?quad\s*\([A-Z]?[0-9]+[a-z]?\))"
    r"(?=(?:[\s&~.,]|\\[ ,;:!\\]|\\q?quad|\\no(?:number|tag)"
    r"|\\(?:label|tag)\*?\{[^{}]*\}|\([A-Z]?[0-9]+[a-z]?\))*+\Z)"
)


@dataclass(frozen=True)
class ManuscriptClaim:
    """An equation, the `conditions` in the prose after it, and the `definitions` of the names in it."""

    equation: Equation
    conditions: Sequence[str]
    definitions: dict[Name, Abbreviation]

    def find_definitions(self, text: str) -> list[Abbreviation]:
        return find_used_abbreviations(text, self.definitions, lambda _: True)

    def list_definition_subsets(self) -> list[list[Abbreviation]]:
        """Return the definitions that the equation needs if its first 0, 1, ... steps are not checked.

        `verify` rejects a definition that no checked step uses, and it decides which steps are checked.
        """
        text = self.equation.plain_text
        starts = [0, *(side.start for chain in self.equation.chains for side in chain.sides), len(text)]
        subsets: list[list[Abbreviation]] = []
        for start in starts if self.definitions else [0]:
            subset = [x for x in self.find_definitions(text[start:]) if x.body is not None]
            if not subsets or {*subset} != {*subsets[-1]}:
                subsets.append(subset)
        return subsets[:_MAX_DEFINITION_SUBSETS]

    def format_formula(self, definitions: Sequence[Abbreviation]) -> str:
        """Return the input for `verify`. The offsets in the equation are unchanged."""
        clauses = [rf" \text{{ where }} {x.left} = {x.body}" for x in definitions]
        clauses += [rf" \text{{ for }} {', '.join(self.conditions)}"] * bool(self.conditions)
        text = self.equation.text
        if clauses:
            text = _FORMULA_END.sub(lambda match: " " * len(match[0]), text)
        # In math a newline is a space, but `verify` would start a statement there if the text has no command.
        return "".join([text, *clauses]).replace("\n", " ")

    def compute_outcome(
        self, attempts: Sequence[tuple[Callable[[], Outcome], Sequence[Abbreviation]]]
    ) -> Outcome:
        """Return the outcome of the first attempt that has the definitions of all its checked steps."""
        first_error: Outcome | None = None
        for run_check, definitions in attempts:
            outcome = run_check()
            if (verdict := outcome.verdict) is not None:
                steps = [x for x in verdict.steps if x.offset < len(self.equation.text)]
                checked_text = " ".join(x.text for x in steps if x.status != "not checked")
                if missing := [x for x in self.find_definitions(checked_text) if x not in definitions]:
                    error = ModelError(
                        f"{missing[0].left}, defined at {missing[0].equation.location}, cannot be used.",
                        "Define the name by an exact formula with no condition.",
                    )
                    outcome = replace(outcome, verdict=None, error=error)
                else:
                    notes = [f"{x.left} is defined at {x.equation.location}." for x in definitions]
                    verdict = replace(verdict, steps=tuple(steps), notes=(*verdict.notes, *notes))
                    return self.locate_outcome(replace(outcome, verdict=verdict))
            first_error = first_error or outcome
            if not isinstance(outcome.error, ModelError):
                return self.locate_outcome(outcome)
        assert first_error is not None
        return self.locate_outcome(first_error)

    def locate_outcome(self, outcome: Outcome) -> Outcome:
        equation = self.equation
        steps = outcome.verdict.steps if outcome.verdict is not None else ()
        wrong_step = next((step for step in steps if step.status == "refuted"), None)
        return replace(
            outcome,
            file=equation.location.file,
            line=equation.location.line,
            label=equation.find_label(wrong_step.offset if wrong_step else 0),
            step_lines=tuple(equation.lines[step.offset] for step in steps),
        )
