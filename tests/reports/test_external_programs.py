import pytest

from closedform.cli.main import run
from closedform.errors import ClosedFormError
from closedform.reports.latex_document import compile_latex


@pytest.fixture(params=["#!/bin/sh\necho one >&2\necho two >&2\nexit 1\n", "not a program"])
def broken_programs(request, tmp_path, monkeypatch):
    for name in ("dot", "pdflatex"):
        (tmp_path / name).write_text(request.param)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_dot_failure_prints_one_line_error(broken_programs, capsys):
    assert run(["draw", "even", "-f", "svg"]) == 3
    (line,) = capsys.readouterr().err.splitlines()
    assert "`dot`" in line


def test_tikz_does_not_need_a_working_dot(broken_programs, capsys):
    assert run(["draw", "even", "-f", "tikz"]) == 0
    assert r"\begin{tikzpicture}" in capsys.readouterr().out


def test_pdflatex_failure_raises_one_line_error(broken_programs):
    with pytest.raises(ClosedFormError, match=r"^pdflatex .*\.$"):
        compile_latex("")
