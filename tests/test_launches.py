"""What a `launch` can express, and valid CUDA that must build whatever we put around it."""

from pathlib import Path

import pytest
from doubling import KERNEL, LAUNCH, doubling, flag_names, write
from support import command, plan

from pipeline.code.identity import identity
from pipeline.compilers.build import build
from pipeline.errors import UsageError

EACH = "const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return;"


def kernel(parameters, body, args, before="", step=(), **keys):
    source = f"{before}\n__global__ void twice(int n, {parameters}) {{ {EACH}\n{body} }}\n"
    return "kernel=" + doubling(LAUNCH | {"args": f"int32(n), {args}"} | dict(step), cuda=source, **keys)


def test_every_kind_of_scalar(lab):
    parameters = (
        "bool on, Mode mode, short s, unsigned short u, __half h, float2 pair, int4 four, const float* x, float* y"
    )
    body = """const bool right = on && mode == Mode::two && s == -3 && u == 60000 && float(h) == 0.5f;
      y[i] = right && four.w == 9 ? x[i] * (pair.y - pair.x) : 0;"""
    args = "n > 0, int32(2), int16(-3), uint16(60000), fp16(0.5), fp32(1, 3), int32(6, 7, 8, 9), x, y"
    lab.passes(kernel(parameters, body, args, "#include <cuda_fp16.h>\nenum class Mode { one = 1, two };"))


def test_a_pointer_may_be_cast_and_offset(lab):
    body = "y[i] = 2 * (i < 4 ? __uint_as_float(bits[i]) : rest[i - 4]);"
    lab.passes(kernel("const unsigned* bits, const float* rest, float* y", body, "uint32(x), x + 4, y"))
    assert "outside its 1024 elements" in plan(kernel("float* y", "", "y + n"))[0].plan.skip


def test_a_struct_is_refused_with_the_advice_to_use_a_launcher(cpu):
    outcome = cpu.one(kernel("Both both", "", "x", "struct Both { float *x, *y; };"))
    assert outcome.status == "compile_error" and "`launcher`" in outcome.reason
    with pytest.raises(UsageError, match="`launcher`"):
        plan(kernel("Both both", "", "(x, y)"))


def test_a_files_own_macros_and_names_break_nothing(lab):
    names = ["T", "P", "E", "F", "V", "I", "count", "Type", "At", "same", "call", "std"]
    body = "y[i] = 2 * x[i]; }\n" + "".join(f"#define {name} 1 +\n" for name in names) + "namespace {"
    lab.passes(kernel("const float* x, float* y", body, "x, y"))


def test_defines_reach_the_users_files_and_no_library(lab):
    write("own.cuh", "#define FACTOR 5\n__device__ inline T scaled(T value) { return FACTOR * value; }\n")
    before = '#include <vector>\n#include <cuda_fp16.h>\n#include "own.cuh"\n#ifdef UNSET\n#error\n#endif'
    body = "float sum = 0;\n#pragma unroll N\nfor (int j = 0; j < N; ++j) sum += scaled(x[i]) / N;\ny[i] = sum;"
    defines = {"T": "T", "N": 4, "FACTOR": 2, "UNSET": "None", "size": 1, "first": 2}
    lab.passes(kernel("const T* x, T* y", body, "x, y", before, {"defines": defines}))


def test_args_choose_among_overloads_and_a_parameter_may_be_a_type(lab):
    source = KERNEL + "__global__ void twice(int, const double*, double*) {}\n"
    lab.passes(f"kernel={doubling(cuda=source)}")
    step, params = {"template": "Sum"}, {"Sum": "fp32"}
    words = kernel(
        "const float* x, float* y", "y[i] = Sum(2) * x[i];", "x, y", "template <class Sum>", step, params=params
    )
    lab.passes(f"{words} Sum=fp32,double")
    assert [trial.plan.params for trial in lab.trials] == [{"Sum": "fp32"}, {"Sum": "fp64"}]


def test_only_an_option_that_makes_a_null_pointer_need_not_be_mentioned(cpu):
    write("biased.py", "def twice(x, bias=None):\n    return 2 * x if bias is None else 2 * x + bias\n")
    inputs = {"x": "T[n]", "bias": "T[n] if biased else None"}
    op = {"inputs": inputs, "options": {"biased": [False, True], "fast": [False, True]}, "reference": "biased.py:twice"}
    words = kernel("const float* x, const float* b, float* y", "y[i] = 2 * x[i] + (b ? b[i] : 0);", "x, bias, y", op=op)
    cpu.passes(f"{words} biased=false,true")
    assert "does not support fast" in cpu.one(f"{words} fast=true").reason
    assert "does not support biased" in cpu.one(f"kernel={doubling(op=op)} biased=true").reason


@pytest.mark.parametrize(("dtype", "cpp"), [("fp32", "float"), ("fp64", "double"), ("int8", "int8_t")])
def test_initial_values_are_set_before_every_run(lab, dtype, cpp):
    words = kernel(f"const {cpp}* x, {cpp}* y", "y[i] = y[i] - 3 + 2 * x[i];", "x, y", dtypes=[dtype], initial={"y": 3})
    (outcome,) = lab.passes(f"{words} inputs.x=uniform(10,20)")
    assert "initial values" in flag_names(outcome)
    with pytest.raises(UsageError, match="that is no input"):
        plan(f"kernel={doubling(initial={'x': 0})}")


def test_an_initial_value_may_be_infinite(lab):
    lab.passes(kernel("const float* x, float* y", "y[i] = fmaxf(y[i], 2 * x[i]);", "x, y", initial={"y": "-inf"}))


@pytest.mark.nvcc
def test_an_extensions_file_finds_pytorchs_headers(monkeypatch):
    words, seen = (
        kernel("const float* x, float* y", "y[i] = at::two * x[i];", "x, y", "#include <torch/types.h>"),
        set(),
    )
    for version in ("1.0", "1.1"):
        write(f"{version}/torch/__init__.py", "raise ImportError")
        write(f"{version}/torch-{version}.dist-info/METADATA", "")
        write(f"{version}/torch/include/torch/csrc/api/include/torch/types.h", "#include <ATen/two.h>\n")
        write(f"{version}/torch/include/ATen/two.h", "namespace at { constexpr int two = 2; }\n")
        monkeypatch.syspath_prepend(version)
        (trial,) = plan(words)
        seen.add(identity(trial))
    assert len(seen) == 2 and not build(trial.plan.units[0]).found


def test_tensor_maps_have_up_to_five_dimensions():
    def planned(**spec):
        step = LAUNCH | {"args": "map"}
        return plan(f"kernel={doubling(step, tensor_maps={'map': {'of': 'x', **spec}})}")[0].plan

    (found,) = planned(shape="2, 2, 4, 8, 8", box="1, 1, 1, 2, 4").steps[0].args
    assert found.strides == (2048, 1024, 256, 32)
    assert planned(shape="4, 8", strides=256, box="1, 4").steps[0].args[0].strides == (1024,)
    assert "does not lie within x" in planned(shape="5, 8", strides=256, box="1, 4").skip
    with pytest.raises(UsageError, match="TMA takes 5"):
        planned(shape="2, 2, 2, 2, 8, 8", box="1, 1, 1, 1, 1, 4")


@pytest.mark.gpu
def test_a_cooperative_launch(gpu):
    body = "w[i] = 2 * x[n - 1 - i]; cooperative_groups::this_grid().sync(); y[i] = w[n - 1 - i];"
    step, before = {"cooperative": True}, "#include <cooperative_groups.h>"
    words = kernel("const float* x, float* w, float* y", body, "x, w, y", before, step, workspace={"w": "T[n]"})
    gpu.passes(words)
    assert "at once" in gpu.one(f"{words} size=4m").reason


@pytest.mark.gpu
def test_clusters_dependent_launches_and_a_map_of_five_dimensions(gpu):
    if gpu.device.target.capability < 90:
        pytest.skip("needs sm_90")
    body = "y[i] = cooperative_groups::this_cluster().num_blocks() * x[i];"
    words = kernel("const float* x, float* y", body, "x, y", "#include <cooperative_groups.h>", {"cluster": 2})
    gpu.passes(words)
    assert "no whole number of clusters" in gpu.one(f"{words} size=768").reason
    source = """
        #include <cuda.h>
        __global__ void copy(const float* x, float* w) { w[threadIdx.x] = x[threadIdx.x]; }
        __global__ void twice(const __grid_constant__ CUtensorMap map, float* y) {
          __shared__ alignas(128) float tile[1024];
          __shared__ unsigned long long barrier;
          const unsigned to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier);
          asm volatile("griddepcontrol.wait;");
          if (!threadIdx.x) asm volatile("{ .reg .pred done; mbarrier.init.shared.b64 [%2], 1; fence.proxy.async;"
            "mbarrier.arrive.expect_tx.shared.b64 _, [%2], 4096;"
            "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
            " [%0], [%1, {0, 0, 0, 0, 0}], [%2];"
            "again: mbarrier.try_wait.parity.shared.b64 done, [%2], 0; @!done bra again; }"
            :: "r"(to), "l"(&map), "r"(at));
          __syncthreads();
          y[threadIdx.x] = 2 * tile[threadIdx.x];
        }
    """
    steps = [
        LAUNCH | {"grid": 1, "block": 1024} | own
        for own in ({"launch": "k.cu:copy", "args": "x, w"}, {"args": "map, y", "dependent": True})
    ]
    maps = {"map": {"of": "w", "shape": "2, 2, 4, 8, 8", "box": "2, 2, 4, 8, 8"}}
    gpu.passes(f"kernel={doubling(*steps, cuda=source, workspace={'w': 'T[n]'}, tensor_maps=maps)}")
    assert gpu.trials[0].plan.steps[1].dependent


def test_a_name_that_yaml_reads_as_a_truth_value_gets_advice():
    name = doubling()
    write(name, Path(name).read_text() + "params: {off: 1}\n")
    code, printed = command(f"kernel={name}")
    assert code == 2 and "Quote the name" in printed
