"""The examples in the README and the manual produce the output that they show."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import closedform as cf
from closedform.cli.main import run
from closedform.engine.registry import ALGORITHMS

ROOT = Path(__file__).parent.parent
DOCS_PAGES = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *DOCS_PAGES]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
STATUS_BY_PREFIX = {"refuted": 1, "undecided": 3, "There is no formula": 3}


def get_expected_status(command, expected_output):
    """Any failure that STATUS_BY_PREFIX lacks needs a comment such as `# exits with 3`."""
    if comment := re.search(r"# exits with (\d+)$", command):
        return int(comment[1])
    return next(
        (status for prefix, status in STATUS_BY_PREFIX.items() if expected_output.startswith(prefix)), 0
    )


def run_commands(block, capsys):
    for command, expected_output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        program, *arguments = shlex.split(command, comments=True)
        assert program == "closedform"
        status = run(arguments)
        actual_output = "".join(capsys.readouterr())
        assert doctest.OutputChecker().check_output(expected_output, actual_output, FLAGS), (
            f"{command}\n{actual_output}"
        )
        assert status == get_expected_status(command, expected_output), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    """A block that starts with `# name.toml` or `# name.txt` is saved under that name for the later ones."""
    monkeypatch.chdir(tmp_path)
    namespace = {"cf": cf}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file_header := re.match(r"[#%] ([\w-]+\.(?:toml|txt|tex))\n", block):
            Path(file_header[1]).write_text(block[file_header.end() :], encoding="utf-8")
        elif language == "console":
            run_commands(block, capsys)
        elif language == "python":
            example = doctest.DocTestParser().get_doctest(block, namespace, page.name, str(page), 0)
            report = []
            failed = (
                doctest.DocTestRunner(optionflags=FLAGS)
                .run(example, out=report.append, clear_globs=False)
                .failed
            )
            assert not failed, "".join(report)
            namespace = example.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("listing", ["README.md", "docs/index.md"])
def test_every_page_is_listed(listing):
    path = ROOT / listing
    targets = re.findall(r"\]\(([^)#]+)\)", path.read_text(encoding="utf-8"))
    listed_pages = {path, *(path.parent / target for target in targets)}
    assert [page.name for page in DOCS_PAGES if page not in listed_pages] == []


def test_every_algorithm_is_documented():
    page = (ROOT / "docs" / "algorithms.md").read_text(encoding="utf-8")
    documented_names = set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))
    assert documented_names == {algorithm.name for algorithm in ALGORITHMS}
