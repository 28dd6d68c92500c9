"""The products built on multistage.cuh, and the `auto` kernels, where they need a GPU."""

import numpy as np
import pytest

pytestmark = pytest.mark.gpu
HALVING = ["tf32_gemm", "tf32_wgmma_gemm"]
KERNELS = ["register_gemm", "mma_gemm", "dmma_gemm", "tf32_gemm dtype=tf32", *HALVING]


def needs(gpu, kernel):
    capability = gpu.device.target.capability
    if capability < 80 or ("wgmma" in kernel and capability != 90):
        pytest.skip(f"this GPU cannot run {kernel}")


def product_of(gpu, words, a, b):
    np.save("a.npy", a)
    np.save("b.npy", b)
    gpu.passes(f"{words} inputs.a=a.npy inputs.b=b.npy save_outputs=true")
    return np.load(gpu.folder / "c.npy")


@pytest.mark.parametrize("kernel", KERNELS)
def test_groups_and_splits_at_ragged_sizes(gpu, kernel):
    needs(gpu, kernel)
    gpu.passes(f"kernel={kernel} size=70x67x333 groups=1,2 split=1,3")
    gpu.passes(f"kernel={kernel} size=70x136x328 layout=nt accumulate=true split=1,50")


@pytest.mark.parametrize("kernel", KERNELS)
def test_split_k_gives_the_same_bits_on_every_run(gpu, kernel):
    needs(gpu, kernel)
    outputs = set()
    for _ in range(5):
        gpu.passes(f"kernel={kernel} size=100x200x9000 groups=2 split=16 save_outputs=true")
        outputs.add((gpu.folder / "c.npy").read_bytes())
    assert len(outputs) == 1


@pytest.mark.parametrize("kernel", HALVING)
@pytest.mark.parametrize("data", ["signed", "positive", "wide rows", "subnormal", "huge"])
def test_halves_err_at_most_twice_as_much_as_plain_fp32(gpu, kernel, data):
    needs(gpu, kernel)
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(0 if data == "positive" else -1, 1, shape) for shape in ((128, 512), (512, 128)))
    # In wide rows the smallest values of A meet the largest of B, which defeats one scale for each row.
    steps = np.exp2(rng.integers(-60, 60, 512))
    scales = {"wide rows": (steps, 1 / steps[:, None]), "subnormal": (2.0**-135, 2.0**80), "huge": (2.0**55, 2.0**55)}
    a, b = ((x * scale).astype(np.float32) for x, scale in zip((a, b), scales.get(data, (1, 1)), strict=True))
    exact = a.astype(float) @ b.astype(float)
    halved, plain = (
        abs(product_of(gpu, words, a, b) - exact).max()
        for words in (f"kernel={kernel}", "kernel=register_gemm groups=1 split=1")
    )
    assert halved <= 2 * plain


@pytest.mark.parametrize("kernel", HALVING)
def test_an_infinity_stays_one(gpu, kernel):
    needs(gpu, kernel)
    a, b = np.ones((70, 300), np.float32), np.ones((300, 140), np.float32)
    a[3, 200] = np.inf
    np.testing.assert_array_equal(product_of(gpu, f"kernel={kernel} split=2", a, b), a @ b)


def test_the_auto_kernels(gpu):
    gpu.passes("kernel=auto_gemm dtype=fp32,fp64,tf32,bf16,int32 size=1,257x131x1099")
    gpu.passes("kernel=auto_gemm dtype=fp32,fp64 size=2048 accumulate=true")
    gpu.passes("kernel=auto_softmax dtype=fp32,bf16 size=1001x10,203x333,40x4097,3x130001")
