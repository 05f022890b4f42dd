"""The outcomes of checking claims, formatted as a table, as JSON data or as JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from closedform.errors import ClosedFormError
from closedform.printing.api import format_table
from closedform.verification.verdict import Verdict

# Characters that are invalid in XML, or that a terminal interprets as control codes.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A claim with expect = "numeric" must agree to at least this many digits.
_MIN_AGREEMENT_DIGITS = 2


def _escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: f"U+{ord(match[0]):04X}", text)


def _format_location(file: str, line: int | None, label: str | None) -> str:
    return f"{file}:{line}:" + (f" {label}:" if label else "")


@dataclass(frozen=True)
class SkippedEquation:
    """An equation of a manuscript that is neither a claim nor used by one.

    Attributes
    ----------
    file : str
        The path of the file that contains the equation.
    line : int
        The line on which the equation begins.
    label : str or None
        Its label or tag.
    reason : str
        Why it was not checked.
    """

    file: str
    line: int
    label: str | None
    reason: str

    def __str__(self) -> str:
        location = _format_location(self.file, self.line, self.label)
        return _escape_control_characters(" ".join(f"{location} skipped. {self.reason}".split()))


@dataclass(frozen=True)
class Outcome:
    """The result of checking one claim.

    Attributes
    ----------
    model : str
        The name or the path of the model.
    claim : str
        The title of the claim: its quantity, entry, sizes and point.
    expect : {"proved", "refuted", "numeric"}
        The expected verdict.
    source, note : str
        The citation and the remark in the model file.
    computed : bool
        Whether the value was computed for the model file and is not published.
    verdict : Verdict or None
        The verdict, or None if an error prevented one.
    error : ClosedFormError or None
        That error.
    file, label : str or None
        For an equation of a manuscript, the path of its file, and its label or tag.
    line : int or None
        The line on which that equation begins.
    step_lines : tuple of int
        The line of each item of ``verdict.steps`` in that file.
    """

    model: str
    claim: str
    expect: str = "proved"
    source: str = ""
    note: str = ""
    computed: bool = False
    verdict: Verdict | None = None
    error: ClosedFormError | None = None
    file: str | None = None
    line: int | None = None
    label: str | None = None
    step_lines: tuple[int, ...] = ()

    @property
    def status(self) -> str:
        """The status of the verdict, or ``"error"``."""
        return "error" if self.verdict is None else self.verdict.status

    @property
    def is_as_expected(self) -> bool:
        """Whether the claim has its expected verdict."""
        if self.verdict is not None and (self.expect, self.status) == ("numeric", "undecided"):
            return self.verdict.points > 0 and self.verdict.digits >= _MIN_AGREEMENT_DIGITS
        return self.status == ("refuted" if self.expect == "refuted" else "proved")

    @property
    def explanation(self) -> str:
        citation = f" ({self.source})" if self.source else ""
        heading = f"{self.model}: {self.claim}{citation}"
        if self.file is not None:
            model_suffix = f" of {self.model}" if self.verdict is not None else ""
            heading = (
                f"{_format_location(self.file, self.line, self.label)} {self.claim}{model_suffix}{citation}"
            )
        heading += f", expected {self.expect}" if self.error is None else ""
        lines = [heading, str(self.verdict if self.error is None else self.error)]
        steps = zip(self.verdict.steps if self.verdict is not None else (), self.step_lines, strict=False)
        for step, line in steps:
            if step.status == "refuted":
                lines.append(f"{self.file}:{line}: first wrong step: {' '.join(step.text.split())}")
                break
        return _escape_control_characters("\n".join(lines))

    @property
    def remarks(self) -> list[str]:
        """The verdict's conditions or witness, its notes, and the note of the claim.

        :meta private:
        """
        lines = [] if self.verdict is None else [self.verdict.summary, *self.verdict.notes]
        return [_escape_control_characters(" ".join(line.split())) for line in (*lines, self.note) if line]

    def format_row(self) -> tuple[str, ...]:
        status = self.status
        if self.is_as_expected and self.status != "proved":
            status = "refuted (erratum)" if self.expect == "refuted" else "numeric"
        location = None if self.file is None else f"{self.file}:{self.line}"
        source = ", ".join(filter(None, [location, self.label, self.source, "computed" * self.computed]))
        cells = ("ok" if self.is_as_expected else "FAIL", self.model, self.claim, status, source)
        return tuple(_escape_control_characters(" ".join(cell.split())) for cell in cells)

    def to_dict(self) -> dict[str, Any]:
        claim_fields = {
            "model": self.model,
            "claim": self.claim,
            "source": self.source,
            "note": self.note,
            "computed": self.computed,
            "expect": self.expect,
            "status": self.status,
            "file": self.file,
            "line": self.line,
            "label": self.label,
        }
        verdict = {} if self.verdict is None else self.verdict.to_dict()
        for step, line in zip(verdict.get("steps", ()), self.step_lines, strict=False):
            step["line"] = line
        return {
            **claim_fields,
            "as_expected": self.is_as_expected,
            **verdict,
            "error": self.error and str(self.error),
        }


@dataclass(frozen=True, repr=False)
class Report:
    """The result of ``check``. It is truthy if every claim has its expected verdict.

    Attributes
    ----------
    outcomes : tuple of Outcome
        One outcome for each claim and combination of sizes, and for each file that could not be loaded.
    skipped : tuple of SkippedEquation
        The equations of manuscripts that were not checked, with ``file``, ``line``, ``label`` and ``reason``.
    input_paths : tuple of Path
        The manuscripts, and the files that manuscripts and claim files refer to.
    """

    outcomes: tuple[Outcome, ...]
    skipped: tuple[SkippedEquation, ...] = ()
    input_paths: tuple[Path, ...] = ()

    @property
    def failures(self) -> list[Outcome]:
        """The outcomes that do not have their expected verdict."""
        return [outcome for outcome in self.outcomes if not outcome.is_as_expected]

    def __bool__(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        rows = [
            ("", "model", "claim", "verdict", "source"),
            *(outcome.format_row() for outcome in self.outcomes),
        ]
        header, *lines = format_table(rows, max_column_width=48).split("\n")
        table = header
        for line, outcome in zip(lines, self.outcomes, strict=True):
            remarks = outcome.remarks if outcome.is_as_expected else []  # a failure is explained below
            table += "\n" + "\n        ".join([line, *remarks])
        total = f"{len(self.outcomes) - len(self.failures)} of {len(self.outcomes)} as expected."
        if any(outcome.file is not None for outcome in self.outcomes):
            total = f"{self._format_counts()}\n{total}"
        sections = [table, "\n".join(map(str, self.skipped)), *(x.explanation for x in self.failures), total]
        return "\n\n".join(filter(None, sections))

    def _format_counts(self) -> str:
        counts = Counter(outcome.status for outcome in self.outcomes)
        parts = [f"{counts[status]} {status}" for status in ("proved", "refuted", "undecided")]
        parts.append(f"{len(self.skipped)} skipped")
        if counts["error"]:
            parts.append(f"{counts['error']} with an error")
        steps = [step for x in self.outcomes if x.verdict is not None for step in x.verdict.steps]
        unchecked_count = sum(step.status == "not checked" for step in steps)
        return ", ".join(parts) + "." + f" Steps not checked: {unchecked_count}." * bool(unchecked_count)

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-serializable dictionary.

        :meta private:
        """
        return {
            "as_expected": bool(self),
            "claims": [outcome.to_dict() for outcome in self.outcomes],
            "skipped": [asdict(equation) for equation in self.skipped],
        }

    def to_junit_xml(self) -> str:
        root = ElementTree.Element("testsuites", _count_outcomes(list(self.outcomes)))
        names = iter(deduplicate_test_names((_get_suite_name(x), _get_test_name(x)) for x in self.outcomes))
        for model, group in groupby(self.outcomes, key=_get_suite_name):
            outcomes = list(group)
            suite = ElementTree.SubElement(root, "testsuite", {"name": model, **_count_outcomes(outcomes)})
            for outcome in outcomes:
                case = ElementTree.SubElement(suite, "testcase", classname=model, name=next(names))
                if outcome.file is not None:
                    case.attrib |= {"file": model, "line": str(outcome.line)}
                if not outcome.is_as_expected:
                    message = f"{outcome.status}, expected {outcome.expect}"
                    failure_element = ElementTree.SubElement(
                        case, "failure" if outcome.error is None else "error", message=message
                    )
                    failure_element.text = outcome.explanation
                if outcome.remarks:
                    ElementTree.SubElement(case, "system-out").text = "\n".join(outcome.remarks)
        if self.skipped:
            count = str(len(self.skipped))
            root.attrib |= {"tests": str(len(self.outcomes) + len(self.skipped)), "skipped": count}
            root.append(_build_skipped_suite(self.skipped))
        ElementTree.indent(root)
        return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode")


def _build_skipped_suite(equations: tuple[SkippedEquation, ...]) -> ElementTree.Element:
    count = str(len(equations))
    suite = ElementTree.Element(
        "testsuite", name="skipped", tests=count, failures="0", errors="0", skipped=count
    )
    test_ids = [
        (_escape_control_characters(x.file), _escape_control_characters(x.label or f"line {x.line}"))
        for x in equations
    ]
    for equation, (file, _), name in zip(equations, test_ids, deduplicate_test_names(test_ids), strict=True):
        case = ElementTree.SubElement(
            suite, "testcase", classname=file, name=name, file=file, line=str(equation.line)
        )
        ElementTree.SubElement(case, "skipped", message=_escape_control_characters(equation.reason))
    return suite


def _get_suite_name(outcome: Outcome) -> str:
    return _escape_control_characters(outcome.file or outcome.model)


def _get_test_name(outcome: Outcome) -> str:
    name = f"{outcome.claim} ({outcome.source})" if outcome.source else outcome.claim
    if outcome.file is not None:
        name = f"{outcome.label or f'line {outcome.line}'}: {name}"
    return _escape_control_characters(" ".join(name.split()))


def deduplicate_test_names(test_ids: Iterable[tuple[str, str]]) -> list[str]:
    """Return the name of each (class name, name) pair, with the suffix #2, #3, ... on duplicates."""
    counts: Counter[tuple[str, str]] = Counter()
    names = []
    for class_name, name in test_ids:
        unique_name = name
        while counts[class_name, unique_name]:
            counts[class_name, name] += 1
            unique_name = f"{name} #{counts[class_name, name]}"
        counts[class_name, unique_name] += 1
        names.append(unique_name)
    return names


def _count_outcomes(outcomes: list[Outcome]) -> dict[str, str]:
    errors = sum(outcome.error is not None for outcome in outcomes)
    failures = sum(not outcome.is_as_expected for outcome in outcomes) - errors
    return {"tests": str(len(outcomes)), "failures": str(failures), "errors": str(errors)}
