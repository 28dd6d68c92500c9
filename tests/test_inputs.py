from pathlib import Path

import numpy as np
from support import plan

from pipeline.data.generators import UNIFORM, generate, parse_distribution
from pipeline.schema.dtypes import DTYPES, Array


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
