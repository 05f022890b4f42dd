import pytest

from closedform.errors import ModelError, TooLarge
from closedform.parsing.macros import expand_macros, expand_macros_with_offsets, parse_macro_definitions


@pytest.mark.parametrize(
    ("preamble", "text", "expected"),
    [
        (r"\newcommand{\hmu}{h_\mu}", r"\hmu = 1", r"h_\mu = 1"),
        (r"\newcommand*\sq[1]{(#1)^2}", r"\sq{1-p} \sq p", "(1-p)^2 (p)^2"),
        (r"\newcommand{\pw}[2][2]{#2^{#1}}", r"\pw{p}+\pw[3]{q}", "p^{2}+q^{3}"),
        (r"\def\pb{1-p}", r"\frac\pb\pb + \frac{1}\pb + \pb^2", r"\frac{1-p}{1-p} + \frac{1}{1-p} + 1-p^2"),
        (r"\def\r#1#2{#2/#1}", r"\r{a}{\r bc}", "c/b/a"),
        (r"\def\a{1}\renewcommand{\a}{2}\providecommand{\a}{3}", r"\a", "2"),
        (r"\def\a{1}\let\b=\a\def\a{2}", r"\a+\b", "2+1"),
        (r"\let\old\log\renewcommand{\log}{\old_2}", r"\log p", r"\log_2 p"),
        (r"\DeclareMathOperator*{\Var}{Var}", r"\Var(p)", r"\operatorname{Var}(p)"),
        (r"\DeclarePairedDelimiter\fl{\lfloor}{\rfloor}", r"\fl*{L}", r"\lfloor L\rfloor"),
        (r"\NewDocumentCommand{\pw}{O{2} m}{#2^#1}", r"\pw{p}", "p^2"),
        (r"\newcommand{\e}{\ensuremath{\epsilon}\xspace}", r"\e", r"\epsilon"),
        ("% \\def\\a{1}\n\\def\\b{2% }\n}", r"\a\b", r"\a2 "),
        ("", r"\def\a{p}\a % 2", "p % 2"),
    ],
)
def test_expansion(preamble, text, expected):
    assert expand_macros(text, parse_macro_definitions(preamble)) == expected


@pytest.mark.parametrize(
    ("preamble", "error_type", "message"),
    [
        (r"\def\a{\a}", TooLarge, "recursive"),
        (r"\def\a{x\b}\def\b{\a\a}", TooLarge, "recursive"),
        (r"\def\b#1{#1#1#1#1#1#1#1#1}\def\a{\b{\b{\b{\b{\b{\b{\b{\b x}}}}}}}}", TooLarge, "50,000 tokens"),
        (r"\def\b#1{#1#1}\def\a{\b\b}", TooLarge, "50,000 tokens"),
        (r"\def\a#1{#1}", ModelError, "missing an argument"),
        (r"\def\a(#1){#1}", ModelError, "delimited parameters"),
        (r"\newcommand{\a}{x", ModelError, "incomplete"),
    ],
)
def test_invalid_macro_is_rejected(preamble, error_type, message):
    with pytest.raises(error_type, match=message):
        expand_macros(r"\a", parse_macro_definitions(preamble))


def test_offsets_refer_to_the_input():
    expansion = expand_macros_with_offsets(r"\a = q", parse_macro_definitions(r"\def\a{1-p}"))
    assert expansion[:2] == ("1-p = q", [0, 0, 0, 2, 3, 4, 5])
