import numpy as np
import pytest

import closedform as cf
from closedform.estimation.datasets import read_dataset
from closedform.estimation.sequences import MISSING

ROWS, COLUMNS = {"orientation": "rows"}, {"orientation": "columns"}
WRAPPED = "01" * 30 + "\n" + "10" * 30 + "\n011\n"


def read_words(data, alphabet="01", **options):
    sequences = read_dataset(list(alphabet), data, **options).sequences.values()
    return ["".join("?" if code == MISSING else alphabet[code] for code in codes) for codes in sequences]


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("# run 1\n01\n\n1\n", {}, ["01", "1"]),
        ("0\n1\n1\n\n", {}, ["011"]),
        ("state\n0\n1\n1\n", {}, ["011"]),
        ("Run 1, Monday; cold\n\nstate\n0\n1\n1\n", {}, ["011"]),
        ('0\nNA\n#N/A\nNaN\nNone\n""\n1\nNA\n', {}, ["0?????1"]),
        ("0\n\n1\n1\n", COLUMNS, ["0?11"]),
        ("0,,1,NA,1,,\n#N/A,1,0,0,0,0,0", {}, ["0?1?1", "?100000"]),
        (">a\n0110\n11\n\n>b 1\n00\n", {}, ["011011", "00"]),
        (WRAPPED, ROWS, WRAPPED.split()),
        (WRAPPED, COLUMNS, ["".join(WRAPPED.split())]),
        ("a,b\n0,1\n1,\n1,0\n0,\n", COLUMNS, ["0110", "1?0"]),
        ("a\tb\n0\t1\n\t1\n1\t0\n", COLUMNS, ["0?1", "110"]),
        ("a,b,c\n0,1,1\n1,0,0\n", ROWS, ["011", "100"]),
        ("Title,\na,b\n0,1\n1,1\n", {**COLUMNS, "header": True}, ["01", "11"]),
        ("t,x\n0,1\n1,1\n2,0\n", COLUMNS, ["110"]),
        ("day,x\n2024-01-01,1\n2024-01-02,0\n", COLUMNS, ["10"]),
        (",0,1,2\n0,1,1,0\n1,0,0,1\n", {**ROWS, "header": True}, ["110", "001"]),
        ("run,t1,t2\n0,1,1\n1,0,1\n", ROWS, ["11", "01"]),
        ("0,1\n1,1\n", {"header": False}, ["01", "11"]),
        ("1,0;0,0;1,0", {}, ["101"]),
        ("1,0 0,0 1,0", {}, ["101"]),
        ("x\n1,0\n0,0\n1,0", {}, ["101"]),
        ("0,1;1,0", {}, ["0110"]),
        ("sep=;\n1;0;1", {}, ["101"]),
        ("1.0E+00,0.0E+00,+1", {}, ["101"]),
        ("[0, 1, None, 0]", {}, ["01?0"]),
        pytest.param("01" * 100_000, {}, ["01" * 100_000], id="long-line"),
        ([0, None, 1, float("nan")], {}, ["0?1"]),
        (["01", "1"], {}, ["01", "1"]),
        (np.array([[0], [1], [1]]), {}, ["011"]),
        (np.array([[0], [1], [1]]), ROWS, ["0", "1", "1"]),
        ([np.array([[0], [1]]), np.array([[1.0], [np.nan], [0]])], {}, ["01", "1?0"]),
        (np.array([[0, 1], [1, 1], [0, 0]]), COLUMNS, ["010", "110"]),
    ],
)
def test_supported_layouts_are_parsed(data, options, expected):
    assert read_words(data, **options) == expected


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (WRAPPED, {}, "wrapped lines.*--sequences"),
        ("a,b,c\n0,1,1\n", {}, "--sequences rows or --sequences columns"),
        ("1 1\n0 1\n1 0\n", {}, "--sequences rows or --sequences columns"),
        ("0,1,2\n1,1,0\n", ROWS, "--header or --no-header"),
        ("0\n1\n\n1\n", {}, "line 3 is blank"),
        ("1,0\n0,0\n1,0\n", COLUMNS, "decimal comma"),
        ("01\n0 12", {}, "line 2: '2' at position 3"),
        ("011x10\n0110\n", {}, "line 1: 'x' at position 4"),
        ("a,b\n0,1\n1,10\n", COLUMNS, "line 3, column 2"),
        ("1 1\n0\n1 0\n", COLUMNS, "line 2 has 1 of 2 cells"),
        ("[[0,1],[1,0]]", {}, "nested"),
        ('0110\n"01\n11\n', {}, "quotation mark"),
        ([0, 1, 10], {}, "'10' at position 3"),
        ("#DIV/0!,1\n0,1\n", ROWS, "line 1"),
        ("state\ninf\n0\n1\n", COLUMNS, "line 2"),
        ("state\nabout 0\n0\n1\n", COLUMNS, "line 2"),
        ("NA\n", {}, "no symbols"),
        ("01", {"orientation": "row"}, "`sequences` must be"),
    ],
)
def test_ambiguous_or_invalid_data_are_rejected(data, options, message):
    with pytest.raises(cf.ModelError, match=message):
        read_words(data, **options)


def test_fasta_of_nucleotides():
    assert read_words(">chr1\nACgt\nNNA\n", "ACGT") == ["ACGT??A"]


def test_wrong_encoding_is_reported(tmp_path):
    (path := tmp_path / "data.txt").write_text("0110", encoding="utf-16")
    with pytest.raises(cf.ModelError, match="--encoding utf-16"):
        read_words(path)


OBSERVATIONS = "011010011101100010110100"


def format_long_table(header, ids):
    return header + "".join(f"{label},{symbol}\n" for label, symbol in zip(ids, OBSERVATIONS, strict=True))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (format_long_table("subject,state\n", ["ann", "bob"] * 12), COLUMNS, "long-format"),
        (format_long_table("subject,state\n", OBSERVATIONS[::-1]), COLUMNS, "named 'subject'"),
        (format_long_table("cage,state\n", "0" * 12 + "1" * 12), COLUMNS, "long-format"),
        (format_long_table("cage,state\n", "01" * 12), COLUMNS, "long-format"),
        (np.array([[0, 1] * 12, [*map(int, OBSERVATIONS)]]).T, COLUMNS, "long-format"),
        ("t,x\n0,1\n2,1\n5,0\n", COLUMNS, "uneven steps, such as 2 to 5"),
        ("t,x\n0.1,1\n0.2,1\n0.4,0\n", COLUMNS, "uneven steps"),
        ("day,x\n2024-01-01,1\n2024-01-02,0\n2024-01-04,0\n", COLUMNS, "uneven steps"),
        ("day,x\n2024-01-02,1\n2024-01-01,0\n", COLUMNS, "do not increase"),
        (np.zeros((100, 2), dtype=int), {}, r"shape \(100, 2\).*sequences="),
        (np.array([["0"], ["1"]]), {}, r"shape \(2, 1\).*sequences="),
        (f"{WRAPPED}\n{WRAPPED}", {}, "wrapped lines.*FASTA"),
        (f"{WRAPPED}\n{WRAPPED}", COLUMNS, "line 4 is blank.*FASTA"),
        (WRAPPED * 2, {}, "wrapped lines.*FASTA"),
        ("0 0110\n1 1100\n", {}, "row ID"),
        ("0\n1.0\n0.0\n", {}, "--header or --no-header"),
    ],
)
def test_ids_uneven_times_and_wrapped_records_are_rejected(data, options, message):
    with pytest.raises(cf.ModelError, match=message):
        read_words(data, **options)


def test_skipped_integer_times_are_missing_observations():
    assert read_words("t,x\n0,1\n1,0\n3,1\n6,0\n", **COLUMNS) == ["10?1??0"]


def test_numbered_column_names_declare_sequences():
    assert read_words(format_long_table("x1,x2\n", "01" * 12), **COLUMNS) == ["01" * 12, OBSERVATIONS]


def test_tall_sample_is_read_by_rows():
    sample = cf.sample("even", {"p": 0.5}, length=2, count=10)
    assert read_words(sample) == ["".join(row) for row in sample]
