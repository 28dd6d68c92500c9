"""From YAML and overrides to plans."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import H100, plan, saxpy

from pipeline.code.identity import identity
from pipeline.errors import UsageError
from pipeline.planning.catalogue import Catalogue
from pipeline.schema.plan import Target


@pytest.mark.parametrize(
    ("words", "size", "dtype"),
    [
        ("size=4K dtype=Double", "4096x4096x4096", "fp64"),
        ("size=1e3 dtype=HALF", "1000x1000x1000", "fp16"),
        ("size=3000X1e3x2k dtype=float32", "3000x1000x2048", "fp32"),
        ("size=64 k=1k", "64x64x1024", "fp32"),
        ("kernel=block_softmax +cols=7", "4096x7", "fp32"),
        ("kernel=wgmma_gemm", "1024x1024x1024", "bf16"),
    ],
)
def test_sizes_and_dtypes_as_people_type_them(words, size, dtype):
    (trial,) = plan(words)
    assert (trial.plan.problem.size, trial.plan.problem.dtype.name) == (size, dtype)


def test_a_kernel_without_a_swept_parameter_runs_once():
    trials = plan("kernel=glob([tiled_g*,cublas*]) tile=range(8,33,8)")
    assert [(t.plan.kernel, t.plan.params.get("tile")) for t in trials] == [
        ("cublas_gemm", None),
        *(("tiled_gemm", tile) for tile in (8, 16, 24, 32)),
    ]


def test_a_baseline_gets_one_row_for_each_problem_and_comes_first():
    trials = plan("kernel=tiled_gemm,cublas_gemm tile=16,32 size=64,128 baseline=cublas_gemm")
    assert [trial.is_baseline for trial in trials] == [True, False, False] * 2


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("tile=64", "a block of 4096 threads exceeds the limit of 1024"),
        ("tile=0", "outside the limits"),
        ("dtype=fp8", "has no fp8"),
        ("kernel=cupy_gemm accumulate=true", "does not support accumulate"),
        ("kernel=cublas_gemm dtype=fp8", "requires T != fp8 or layout == 'nt' (T=fp8, layout=nn)"),
        ("kernel=wgmma_gemm tile_n=100", "tile_n must be a multiple of 8"),
    ],
)
def test_what_cannot_run_is_skipped_with_its_reason(words, reason):
    assert reason in plan(words)[0].plan.skip


def test_architectures():
    ampere = replace(H100, capability=80)
    assert plan("kernel=wgmma_gemm", ampere)[0].plan.skip == "needs sm_90a, and this GPU is sm_80"
    assert plan("kernel=cluster_softmax", ampere)[0].plan.skip == "needs sm_90 or later, and this GPU is sm_80"
    assert "needs a GPU" in plan("kernel=mma_gemm", Target("CPU"))[0].plan.skip


def test_a_scalar_that_overflows_its_type_is_a_skip():
    assert plan(f"{saxpy()} size=3e9")[0].plan.skip == "the argument 3000000000 does not fit in int32"


def test_a_list_that_yaml_split_at_its_commas_still_works():
    assert plan(f"{saxpy(step={'grid': ['cdiv(n', 'block)', 2]})} n=1000")[0].plan.steps[0].grid == (4, 2, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step": {"grdi": 1}}, "steps.0: unknown key 'grdi'. Did you mean 'grid'?"),
        ({"step": {"grid": "cdiv(n, blok)"}}, "unknown name 'blok'. Did you mean 'block'?"),
        ({"step": {"grid": "n / block"}}, "divide with // or cdiv()"),
        ({"step": {"grid": "n.bit_length()"}}, "cannot be evaluated"),
        ({"step": {"grid": "__import__('os')"}}, "unknown name '__import__'"),
        ({"step": {"grid": "cdiv(n,"}}, "is not an expression"),
        ({"step": {"shared": "1, 2"}}, "must give one whole number"),
        ({"step": {"args": "n, alpha, x, y"}}, "Write it like int32(n)"),
        ({"step": {"launch": "gone.cu:saxpy"}}, "gone.cu is not in"),
        ({"op": {"reference": "saxpy.py:daxpy"}}, "has no 'daxpy'"),
        ({"op": {"inputs": {"x": "n", "y": "T[n]"}}}, "is not an array"),
        ({"let": {"a": "b", "b": "a"}, "require": ["a"]}, "defined in terms of itself"),
        ({"params": {"block": 32, "timeout": 1}}, "'timeout' is one of the sweep's own keys"),
        ({"dtypes": ["fp33"]}, "Did you mean 'fp32'?"),
    ],
)
def test_a_mistake_in_a_kernels_yaml_names_the_file(changes, message):
    with pytest.raises(UsageError) as error:
        plan(saxpy(**changes))
    assert "saxpy.yaml" in str(error.value) and message in str(error.value)


def test_identity_follows_contents_and_not_paths():
    def identify(folder, words=""):
        return identity(plan(f"kernel={folder}/saxpy.yaml {words}")[0])

    Path("local.cuh").write_text("// one")
    saxpy('#include "local.cuh"')
    shutil.copytree(Path.cwd(), copy := Path.cwd().with_name(f"{Path.cwd().name}-copy"))
    seen = [identify(".")]
    assert identify(copy) == identify(".", "timeout=5 out=elsewhere") == seen[0]
    seen += [identify(".", words) for words in ("block=128", "alpha=3", "timing=quick", "seed=1", "cache=warm")]
    for name in ("local.cuh", "saxpy.py"):
        (copy / name).write_text((copy / name).read_text() + "\n")
        seen.append(identify(copy))
    assert len(set(seen)) == len(seen)


def test_an_experiment_in_the_users_config_dir():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/tiles.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /kernel: naive_gemm\n  - override /timing: quick\n"
        "m: 48\nn: ${m}\nhydra: {sweeper: {params: {tile: '8,16'}}}\n"
    )
    trials = plan("experiment=tiles m=80 timing.precision=0.1", config_dir=Path("mine"))
    assert [(t.plan.kernel, t.plan.params, t.plan.problem.size) for t in trials] == [
        ("naive_gemm", {"tile": tile}, "80x80x1024") for tile in (8, 16)
    ]
    assert (trials[0].settings.timing.name, trials[0].settings.timing.precision) == ("quick", 0.1)
    Path("mine/experiment/tiles.yaml").rename("mine/experiment/shared_tile.yaml")
    with pytest.raises(UsageError, match="has the name of a built-in experiment"):
        plan("experiment=shared_tile", config_dir=Path("mine"))


@pytest.mark.parametrize("name", Catalogue().names("experiment"))
def test_every_trial_of_every_experiment_can_run_on_an_h100(name):
    trials = plan(f"experiment={name}")
    skips = [trial.plan.skip for trial in trials if trial.plan.skip]
    assert len(trials) > len(skips) and (not skips or name == "default_tiles")  # which tries every combination


extents = st.one_of(st.integers(1, 300), st.integers(1, 50_000))
products = [(f"wgmma_gemm dtype={dtype}", 2) for dtype in ("bf16", "tf32", "int8", "fp8")]


@given(st.sampled_from([*products, ("limb_gemm", 3), ("split_gemm", 3)]), extents, extents, extents)
def test_default_parameters_run_any_shape_within_the_stated_workspace(kernel, m, n, k):
    for trial in plan(f"kernel={kernel[0]} layout=nn,nt size={m}x{n}x{k}"):
        problem = trial.plan.problem
        assert not trial.plan.skip
        allowed = 2 * problem.bytes if kernel[1] == 2 else 3 * sum(array.nbytes for array in problem.inputs.values())
        assert sum(array.nbytes for array in trial.plan.workspace) <= allowed
