"""Files as people really save them."""

import gzip
import os
import re
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from support import planned

from pipeline.data.layout import TextOptions
from pipeline.data.readers import read_table
from pipeline.errors import UsageError

MATRIX = np.array([[1.5, -2.25, 3.0], [0.125, 5.5, -6.0], [7.75, 8.0, 1e-7], [-0.5, 1234.5, 2.0]])
FRAME = pd.DataFrame(MATRIX)
NAMED = pd.DataFrame(MATRIX, index=["p", "q, r", "s", "t"], columns=["länge", "y 2", "z"])
CLEAN = FRAME.to_csv(header=False, index=False)


def read(words="", name="a.csv"):
    """Input `a` as a sweep would hold it, and what the sweep would say."""
    sweep = planned(["dtype=fp64", f"inputs.a={name}", *words.split()])
    problem = sweep.trials[0].plan.problem
    values = sweep.input_arrays[problem.sources["a"].digest].view(np.float64).reshape(problem.inputs["a"].shape)
    return values.tolist(), " ".join(sweep.notices)


def refusal(words="", name="a.csv"):
    with pytest.raises(UsageError) as error:
        read(words, name)
    return str(error.value)


@pytest.mark.parametrize(
    ("text", "account"),
    [
        (CLEAN, "4x3 fp64, comma-separated."),
        (FRAME.to_csv(), "dropped line 1 (',0,1,2') and the index column"),
        (FRAME.to_csv(index=False), "dropped line 1 ('0,1,2')"),
        (FRAME.set_axis([3, 9, 4, 7]).to_csv(sep="\t"), "the index column"),
        (FRAME.to_string(), "space-separated"),
        (NAMED.to_csv(), "the index column"),
        (NAMED.to_csv(header=False), "the index column"),
        (re.sub("(?m)^|,|$", "|", "a,b,c\n---,:--,--:\n" + CLEAN.strip()), "bar-separated"),
        (CLEAN.translate({ord("0") + digit: 0x660 + digit for digit in range(10)}), "4x3"),
        (NAMED.to_csv(index=False, quoting=1), "dropped line 1"),
        (NAMED.to_csv(index=False, decimal=","), "decimal commas"),
        ("Run 7;2024;\n;;\n" + NAMED.to_csv(sep=";", decimal=",", index=False), "line 1 ('Run 7;2024;') and line 3"),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"), "semicolon-separated"),
        (CLEAN.replace(",", " ").replace(".", ","), "space-separated, decimal commas"),
        (CLEAN.replace(",", "\t\t"), "4x3"),
        (CLEAN.replace(",", ",\t").replace("-", "\N{MINUS SIGN}").replace("e\N{MINUS SIGN}", "e-"), "4x3"),
        (CLEAN.replace("1234.5", '"1,234.5"'), "4x3"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u202f234"), "decimal commas"),
        (CLEAN.replace("e-", "D-").replace("5.5", "+5.5").replace(",", " ", 2), "4x3"),
        (FRAME.assign(empty="").to_csv(header=False, index=False, quoting=1), "4x3"),
        ("#DATA,,\n" + CLEAN, "4x3"),
        ("# weights\n" + CLEAN.replace("\n", ",\n,,,\n"), "5 empty, skipped or comment lines"),
    ],
)
def test_any_way_of_saving_gives_the_same_matrix(text, account):
    Path("a.csv").write_text(text, encoding="utf-8")
    values, said = read()
    assert values == MATRIX.tolist() and account in said


@given(
    st.integers(0, 1000),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", "Mesures d'été\n"]),
    st.sampled_from([(False, False), (True, False), (True, True)]),
)
def test_the_ways_combine(seed, marks, encoding, ending, title, labels):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal(rng.integers(2, 6, 2))
    text = (
        pd.DataFrame(matrix).add_prefix("c").to_csv(sep=marks[0], decimal=marks[1], header=labels[0], index=labels[1])
    )
    Path("a.csv").write_bytes((title + text).replace("\n", ending).encode(encoding))
    assert read_table(Path("a.csv"), "a", TextOptions()).values.tolist() == matrix.tolist()


@pytest.mark.parametrize(
    ("text", "option", "readings"),
    [
        ("0,1,2\n7,8,5\n", "header", {"true": [[7, 8, 5]], "false": [[0, 1, 2], [7, 8, 5]]}),
        ("id,x\n1,7\n2,9\n", "index", {"true": [[7], [9]], "false": [[1, 7], [2, 9]]}),
        ("1,250;2,500\n", "decimal", {"comma": [[1.25, 2.5]], "point": [[1250, 2500]]}),
        ("1;2.500\n", "decimal", {"comma": [[1, 2500]], "point": [[1, 2.5]]}),
        ("1,5\n2,05\n", "decimal", {"comma": [[1.5], [2.05]], "point": [[1, 5], [2, 5]]}),
        ("3,25E-01\n", "decimal", {"comma": [[0.325]], "point": [[3, 2.5]]}),
        ("p -1,5\nq 2,25\n", "decimal", {"comma": [[-1.5], [2.25]], "point": [[5], [25]]}),
    ],
)
def test_an_ambiguous_file_is_refused_until_the_named_option_settles_it(text, option, readings):
    Path("a.csv").write_text(text)
    assert f"read.a.{option}=" in refusal()
    for value, matrix in readings.items():
        assert read(f"read.a.{option}={value}")[0] == read(f"read.{option}={value}")[0] == matrix


@pytest.mark.parametrize(
    "text",
    [
        "id,501,733\n501,0.5,2.5\n733,2.5,1.5\n",
        ",501,733\n501,0.5,2.5\n733,2.5,1.5\n",
        "station,a,b\n501,0.5,2.5\n733,2.5,1.5\n",
        "country,1990,2000\nde,0.5,2.5\nfr,2.5,1.5\n",
        "user_id,itemId,a,b\n7,1,0.5,2.5\n7,4,2.5,1.5\n",
        "group,name,a,b\ng1,a,0.5,2.5\ng2,b,2.5,1.5\n",
        ",,a,b\np,7,0.5,2.5\np,9,2.5,1.5\n",
        "7;al;0,5;2,5\n8;bo;2,5;1,5\n",
        "7,0.5,2.5\nA1,2.5,1.5\n",
        "tag,a,b\n#p,0.5,2.5\n#q,2.5,1.5\n",
        "p,0.5,2.5\n#q,2.5,1.5\n",
        "25%,0.5,2.5\n75%,2.5,1.5\n",
        'name,a,b\n"1,2;3\n# 4 ""5"",6",0.5,2.5\n"#N/A",2.5,1.5\n',
        '"a" "b"\n"p q" 0.5 2.5\n"r\ts" 2.5 1.5\n',
    ],
)
def test_a_labelled_table_is_read_or_its_advice_gives_the_matrix(text):
    Path("a.csv").write_text(text)
    try:
        values, _ = read()
    except UsageError as error:
        values, _ = read(" ".join(re.findall(r"read\.a\.\w+=\w+", str(error))))
    assert values == [[0.5, 2.5], [2.5, 1.5]]


@pytest.mark.parametrize(
    "error", ["#DIV/0!", "#¡DIV/0!", "#ДЕЛ/0!", "#NV", "#N/D", "#¿NOMBRE?", "#NOM ?", "#HIÁNYZIK", "#Num!", "Err:502"]
)
@pytest.mark.parametrize(
    ("text", "line"),
    [("{0};1;2\n{0};3;4", 1), ("a,b\n{0},2\n{0},4", 2), ("1\t2\n{0}\t{0}", 2), ("{0}\n1\n2", 1), ("1 2\n{0} 3", 2)],
)
def test_an_error_in_the_first_column_is_no_comment_or_label(error, text, line):
    Path("a.csv").write_text(text.format(error), encoding="utf-8")
    with pytest.raises(UsageError, match=f"line {line}: "):
        read_table(Path("a.csv"), "a", TextOptions())


@pytest.mark.parametrize(
    "comment", ["#DATA", "######", "#n=2", "#rows 2", "#x,y", "#X,Y", "## part 2", "#7,8", "#I/O in s", '# "a', "#"]
)
@pytest.mark.parametrize("rows", ["1.5,2\n", "1.5 2\n", "1.5\n"])
def test_comments_are_dropped(comment, rows):
    Path("a.csv").write_text(f"{comment}\n{rows}" * 2)
    assert read_table(Path("a.csv"), "a", TextOptions()).values[:, 0].tolist() == [1.5, 1.5]


@pytest.mark.parametrize("empty", [",", ";;", " | "])
def test_a_row_of_separators_is_empty_in_a_single_column_too(empty):
    Path("a.csv").write_text(f"1.5\n{empty}\n2.5\n{empty}\n")
    assert read()[0] == [[1.5], [2.5]]


def test_a_comma_inside_quotes_never_separates():
    Path("a.csv").write_text('x\n"1,5",\n"2,25",\n')
    assert read()[0] == [[1.5], [2.25]]


def test_a_space_groups_thousands_only_where_it_is_no_delimiter():
    for text, row in {"1,5 234,5": [1.5, 234.5], "1 234,5;2 345,5": [1234.5, 2345.5]}.items():
        Path("a.csv").write_text(text)
        assert read()[0] == [row]


def test_a_size_settles_whether_a_counting_row_is_data():
    Path("a.csv").write_text("0,1,2\n7,8,5\n")
    assert read("m=1 k=3")[0] == [[7, 8, 5]] and read("m=2 k=3")[0] == [[0, 1, 2], [7, 8, 5]]
    assert "read.a.header" in refusal("m=2 k=2")
    Path("a.csv").write_text("0,1,2\n3,4,5\n")
    assert read()[0] == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("1,2\n3\n", "", "line 2 has 1 numbers"),
        ("1,2\n3,x\n", "", "line 2: 'x' is not a number"),
        ("1,x\n3,4\n5,6\n", "", "line 1: 'x' is not a number"),
        ("1,2\n#DIV/0!,4\n", "", "line 2: '#DIV/0!' is not a number"),
        ("1;2\n#NV;\n3;4\n", "", "line 2: '#NV;' may be a comment"),
        (",,Results\n1.5,2,3\n4.5,5,6\n", "", "line 1: the cell in column 1 is empty"),
        ("1.5f,2\n2.5f,4\n", "", "line 1: '1.5f' is not a number"),
        ("<0.5,2\n<0.1,4\n", "", "line 1: '<0.5' is not a number"),
        ("#N/A,2\n3,4\n", "", "line 1: '#N/A' is not a number"),
        ("NA,NA\n3,4\n5,6\n", "", "line 1: 'NA' is not a number"),
        ("1,,2\n", "", "line 1: the cell in column 2 is empty"),
        (",7\n3,4\n5,6\n", "", "line 1: the cell in column 1 is empty"),
        ("1,2,3\n4,5,\n6,7,8\n", "size=2", "line 2: the cell in column 3 is empty"),
        ("1,2,\n4,5,6\n", "size=2", "line 1: the cell in column 3 is empty"),
        ("1\t2\t3\n4\t\t6\n", "size=2", "line 2: the cell in column 2 is empty"),
        ('1.5\n""\n2.5\n', "", "line 2: the cell in column 1 is empty"),
        ("1,5;2\n3.25;4\n", "", "'3.25' is not a number"),
        ("1,2\n(3+4j),5\n", "", "Complex"),
        ("1,2\n1e999,5\n", "", "'1e999'"),
        ('"a\nb",1\nc,2\nd,x\n', "", "line 4: 'x' is not a number"),
        ("", "", "holds no numbers"),
        ("a,b\n", "", "line 1"),
        ("PK\0\0", "", "is not text"),
        ("1,2\n3,4\n", "size=3", "has 4 numbers, but a (3x3) needs 9"),
        ("1,2,3\n", "inputs.b=a.csv", "k is 3 in a (a.csv, 1x3), but 1 in b"),
        ("1,2.5\n", "dtype=int32", "int32 cannot hold 2.5, at index [0, 1]"),
        ("1,3000000000\n", "dtype=int32", "int32 cannot hold 3000000000"),
        ("1,1e6\n", "dtype=fp16", "fp16 cannot hold 1000000.0"),
        ("1,2\n", "read.a.haeder=true", "Did you mean 'header'?"),
    ],
)
def test_a_bad_text_file_is_refused_with_the_place(text, words, message):
    Path("a.csv").write_text(text)
    assert message in refusal(words)


def test_blocks_and_one_long_line_lose_nothing():
    values = np.random.default_rng(0).integers(-(2**62), 2**62, 300_000)
    for columns in (3, values.size):
        np.savetxt("a.csv", values.reshape(-1, columns), "%d", ",")
        assert np.array_equal(read_table(Path("a.csv"), "a", TextOptions()).values, values.reshape(-1, columns))
    Path("a.csv").write_text(f"1,{2**64 - 1}")
    assert read_table(Path("a.csv"), "a", TextOptions()).values.tolist() == [[1, 2**64 - 1]]
    Path("a.csv").write_text("1.5,2\n" * 400_000 + "1.5,?\n")
    assert "line 400001" in refusal()


@pytest.mark.parametrize("label", ["", "p;"])
@pytest.mark.parametrize("count", range(28, 38))
def test_a_line_is_read_the_same_wherever_a_block_ends(count, label, monkeypatch):
    monkeypatch.setattr("pipeline.data.text._BLOCK", 32)
    options, row = TextOptions(decimal="comma", index=bool(label), header=False), label + "1,5;" * count
    Path("a.csv").write_text(f"{row}1 234,5\n" * 2)
    assert read_table(Path("a.csv"), "a", options).values.tolist() == [[1.5] * count + [1234.5]] * 2
    Path("a.csv").write_text(f"{row}2\n{row}x")
    with pytest.raises(UsageError, match=rf"line 2: 'x' .*column {count + bool(label) + 1}\)"):
        read_table(Path("a.csv"), "a", options)


@pytest.mark.parametrize("name", ["é a=1.npy", "~a.npy", "a, b (1).npy", "~/in home.npy"])
def test_paths_may_hold_anything(name, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save(name.removeprefix("~/"), np.asfortranarray(MATRIX))
    assert read(name=name)[0] == MATRIX.tolist()


def test_an_archive_gives_the_named_array():
    np.savez("one.npz", MATRIX)
    np.savez_compressed("two.npz", a=MATRIX, other=MATRIX.T)
    np.savez("neither.npz", p=MATRIX, q=MATRIX)
    assert read(name="one.npz")[0] == read(name="two.npz")[0] == MATRIX.tolist()
    assert read(name="two.npz:other")[0] == MATRIX.T.tolist()
    assert "neither.npz:KEY" in refusal(name="neither.npz")


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_matrix_market_is_expanded(form):
    for matrix in (MATRIX, MATRIX[:3] - MATRIX[:3].T):
        scipy.io.mmwrite("a.mtx", form(matrix))
        assert read(name="a.mtx")[0] == matrix.tolist()


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("array real general\n1 3\n1.5D+02\n+2.5d-1 % note\n\n-.5", [150, 0.25, -0.5]),
        ("array integer general\n1 3\n1.7\n2e3\n4\n", [1.7, 2000, 4]),
        ("coordinate integer general\n% é\n\n1 2 1\n 1\t2  9007199254740993\n", [0, 2**53 + 1]),
        ("coordinate pattern general\n1 2 1\n1 2\n", [0, 1]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_matrix_market_gives_the_values_as_written(text, row, encoding):
    content = f"%%MatrixMarket matrix {text}".replace("\n", "\r\n").encode(encoding)
    Path("a.mtx.gz").write_bytes(gzip.compress(content))
    assert read_table(Path("a.mtx.gz"), "a", TextOptions()).values.tolist() == [row]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate complex general\n1 1 1\n1 1 2 3\n", "complex"),
        ("coordinate real general\n9000000 9000000 1\n1 1 2\n", "bytes of memory"),
        ("coordinate real general\n2 2 1\n3 1 2\n", "Line 3"),
        ("array real general\n2 1\n1,5\n2\n", "line 3, '1,5'"),
        ("array real general\n2 1\n1 2\n3 4\n", "line 3, '1 2'"),
        ("array real general\n2 1\n1.5\n2.5e\n", "line 4, '2.5e'"),
        ("array real symmetric\n% cut\n2 2\n1\n2\n", "ends at line 5 after 2 entries, but its header asks for 3"),
        ("array real skew-symmetric\n3 3\n1\n\n", "after 1 entries, but its header asks for 3"),
        ("array real symmetric\n1 2\n1\n", "cannot be 1x2"),
        ("coordinate real general\n2 2 2\n1 1 2\n2 2\n", "line 4, '2 2'"),
        ("coordinate real general\n2 2 1\n1 1.5 2\n", "line 3"),
        ("coordinate real symmetric\n2 2 2\n1 2 5\n2 1 5\n", "both triangles"),
        ("array real general\n0 0\n", "holds no numbers"),
    ],
)
def test_bad_matrix_market_is_refused(text, message):
    Path("a.mtx").write_text(f"%%MatrixMarket matrix {text}")
    assert message in refusal(name="a.mtx")


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.ones((2, 2), complex), "complex128"), (np.array([[{}]]), "ickle"), (np.ones(4), "2 dimensions")],
)
def test_a_bad_array_is_refused(values, message):
    np.save("a.npy", values)
    np.savez("a.npz", values)
    assert message in refusal(name="a.npy") and message in refusal(name="a.npz")


def test_an_archive_that_would_expand_beyond_memory_is_not_opened(monkeypatch):
    np.savez_compressed("a.npz", np.zeros((1000, 1000)))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**6))
    with pytest.raises(UsageError, match="bytes of memory"):
        read_table(Path("a.npz"), "a", TextOptions())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "shape",
    [
        *("(10000000, 10000000)", f"({10**30}, 2)", f"({2**62}, 4)", "(-1, 2)", f"(0, {10**30})", "(2, 2", "('a',)"),
        *("(" + "1," * 100 + ")", "(" * 3000 + ")" * 3000, "(" + "9" * 5000 + ",)", "(" + "-" * 9000 + "1,)"),
    ],
    ids=lambda shape: shape[:20],
)
def test_a_header_of_absurd_shape_is_refused(shape):
    header = f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    Path("a.npy").write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(8))
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.write("a.npy")
    assert "is not a plain NumPy file" in refusal(name="a.npy") and "is not a plain NumPy file" in refusal(name="a.npz")


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.mtx"])
def test_a_pipe_is_refused_without_waiting_for_a_writer(name):
    os.mkfifo(name)
    assert "a pipe" in refusal(name=name)
