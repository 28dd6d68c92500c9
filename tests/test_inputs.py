from pathlib import Path

import numpy as np
import pytest
from support import plan

from pipeline.data.generators import UNIFORM, generate, parse_distribution
from pipeline.spec.dtypes import DTYPES, Array
from pipeline.spec.errors import UsageError


def draw(source, dtype, name="a", seed=0, number=0):
    return generate(source, Array(DTYPES[dtype], (1000, 700), name), seed, number, {})


def test_the_default_is_seeded_signed_and_uniform():
    values = draw(UNIFORM, "fp32")
    assert -1 <= values.min() < -0.999 and 0.999 < values.max() < 1 and abs(values.mean()) < 0.01
    assert np.array_equal(values, draw(UNIFORM, "fp32"))
    assert not any(
        np.array_equal(values, draw(UNIFORM, "fp32", **other)) for other in ({"name": "b"}, {"seed": 1}, {"number": 1})
    )
    assert len(np.unique(draw(UNIFORM, "fp64"))) == values.size  # no chunk repeats another
    assert (draw(UNIFORM, "int8").min(), draw(UNIFORM, "int8").max()) == (-128, 127)


def test_a_range_of_integers_excludes_its_end():
    values = draw(parse_distribution("uniform(0, 100)", DTYPES["int32"]), "int32")
    assert np.array_equal(np.unique(values), np.arange(100))


def test_tf32_values_have_only_tf32s_bits():
    assert not (draw(UNIFORM, "tf32").view(np.uint32) & 0x1FFF).any()


def test_sizes_come_from_files_whatever_their_names():
    np.save("é a=1.npy", np.ones((3, 5), order="F"))
    Path("b.csv").write_bytes(b"\xef\xbb\xbf" + b"1, 2,\r\n" * 5 + b"\r\n")
    assert plan(["inputs.a=é a=1.npy", "inputs.b=b.csv"])[0].plan.problem.size == "3x2x5"


def test_two_inputs_read_one_flat_stream_from_its_start(cpu):
    Path("stream.csv").write_text("1,2,3\n4,5\n6,7,8,9\n")
    cpu.passes("size=2x2x3 inputs.a=stream.csv inputs.b=stream.csv save_outputs=true")
    assert np.load(cpu.folder / "c.npy").tolist() == [[22, 28], [49, 64]]


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("1,2\n3\n", "", "line 2 has 1 numbers"),
        ("1,2\n3,x\n", "", "line 2: 'x' is not a number"),
        ("1,,2\n", "", "line 1"),
        ("", "", "holds no numbers"),
        ("1,2\n3,4\n", "size=3", "has 4 numbers, but a (3x3) needs 9"),
        ("1,2,3\n", "inputs.b=a.csv", "k is 3 in a (a.csv, 1x3), but 1 in b"),
        ("1,2.5\n", "dtype=int32", "int32 cannot hold 2.5, at index [0, 1]"),
        ("1,1e6\n", "dtype=fp16", "fp16 cannot hold 1000000.0"),
    ],
)
def test_a_bad_text_file_is_refused_with_the_place(text, words, message):
    Path("a.csv").write_text(text)
    with pytest.raises(UsageError) as error:
        plan(f"inputs.a=a.csv {words}")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones((2, 2), complex), "complex128"),
        (np.array([[{}]]), "not a plain NumPy array"),
        (np.ones(4), "2 dimensions"),
    ],
)
def test_a_bad_npy_file_is_refused(values, message):
    np.save("a.npy", values)
    with pytest.raises(UsageError, match=message):
        plan("inputs.a=a.npy")
