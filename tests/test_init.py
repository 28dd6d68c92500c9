"""`init`, `kernel=FILE.cu`, and what `check` refuses without running it."""

from pathlib import Path

import pytest
import yaml
from doubling import KERNEL, doubling, write
from support import SAXPY, command, plan

from pipeline.compilers.build import build
from pipeline.errors import UsageError


def drafted(source, words="k.cu"):
    write("k.cu", source)
    code, printed = command(f"init {words}")
    assert code == 0, printed
    return yaml.safe_load(Path("k.yaml").read_text())


def test_a_draft_needs_only_its_reference(cpu):
    drafted((SAXPY / "saxpy.cu").read_text())
    assert "yet to be written: return y" in command("verify kernel=k.cu device=cpu")[1]
    Path("k_reference.py").write_text((SAXPY / "saxpy.py").read_text())
    cpu.passes("kernel=k.cu alpha=3 size=1000")
    code, printed = command("init k.cu")
    assert code == 2 and "k.yaml exists" in printed and "alpha * x" in Path("k_reference.py").read_text()


def test_every_kind_of_parameter_compiles(cpu):
    write("types.h", "#include <cuda_fp16.h>\ntypedef __half real;\nenum class Mode { one };\n")
    source = """
        #include "types.h"
        // __global__ void old(float* x) {}
        #define TWICE(x) \\
          (2 * (x))
        namespace ops { namespace {
        template <typename Value, class Sum = double, int BLOCK_SIZE, bool Fast = true>
        static __global__ void __launch_bounds__(256)
        mix(const Value* __restrict__ in, const float4 quads[], real const* on, void* raw, Sum* total /* sum */,
            unsigned T, std::size_t seed, long long, float lambda, float2 pair, bool causal, Mode mode = Mode::one) {
          extern __shared__ float tile[];
          atomicAdd(&total[0], Sum(in[0]));
        }
        }}
    """
    content = drafted(source)
    (step,) = content["steps"]
    assert (step["launch"], step["template"]) == ("k.cu:ops::mix", "T, fp64, BLOCK_SIZE, Fast") and "shared" in step
    assert step["args"] == (
        "in_, quads, on_, raw, total, uint32(t), uint64(seed_), int64(arg8), fp32(lambda_), fp32(1, 1), causal, "
        "int32(mode)"
    )
    assert content["initial"] == {"total": 0} and content["op"]["inputs"]["on_"].startswith("fp16[")
    (unit,) = plan("kernel=k.yaml", cpu.device.target)[0].plan.units
    assert build(unit).path.exists()


@pytest.mark.parametrize(
    ("body", "inputs", "outputs"),
    [
        ("b[0] = a[0] + c[c[0] == 1];", "ac", "b"),
        ("a[0] = 2 * a[0]; c[1] += b[0];", "abc", "ac"),
        ("float old = a[0]; a[0] = old; *b = 1; b[0] /= 2;", "ac", "ab"),
        ("other(a, b, c);", "ab", "c"),
    ],
)
def test_without_const_the_body_says_what_is_written(body, inputs, outputs):
    op = drafted(f"__global__ void f(float* a, float* b, float* c) {{ {body} }}")["op"]
    assert ("".join(op["inputs"]), "".join(op["outputs"])) == (inputs, outputs)


def test_a_host_function_becomes_a_launcher_and_paths_may_be_odd(cpu):
    head = 'extern "C" void solve(const float* x, float* y, int n, cudaStream_t s)'
    write("a b: é/k.cu", f"{KERNEL}{head} {{ twice<<<(n + 63) / 64, 64, 0, s>>>(n, x, y); }}\nint main() {{}}")
    assert command(["init", "a b: é/k.cu:solve", "out=my/solve.yaml"])[0] == 0
    write("my/solve_reference.py", "def solve(x):\n    return 2 * x\n")
    cpu.passes("kernel=my/solve.yaml size=100")
    assert cpu.trials[0].plan.units[0].is_launcher


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        (KERNEL + KERNEL.replace("twice", "other"), "k.cu", "like k.cu:twice. Kernels: twice, other."),
        (KERNEL, "k.cu:twic", "Did you mean 'twice'"),
        ("__device__ void f(float* x) {}", "k.cu", "defines no kernel"),
        ("__global__ void f(Params p, float* y) {}", "k.cu", "a `launcher`"),
        ("torch::Tensor f(torch::Tensor x) { return x; }", "k.cu", "Name the kernel that it launches"),
        ("__global__ void f(const float* x) {}", "k.cu", "no pointer that it can write to"),
        (KERNEL, "k.cu out=folder", "must be the YAML's path"),
        (KERNEL, "none.cu", "cannot read none.cu"),
    ],
)
def test_what_cannot_be_drafted_is_refused(source, words, message):
    write("k.cu", source)
    code, printed = command(f"init {words}")
    assert code == 2 and message in printed and list(Path().iterdir()) == [Path("k.cu")], printed


def test_a_source_without_its_yaml_gets_the_command_that_writes_one():
    doubling()
    assert plan("kernel=k.cu:twice")[0].plan.kernel == "k"
    for name in ("k.cu:other", "new.cu"):
        with pytest.raises(UsageError, match=f"python -m pipeline init {name}"):
            plan(f"kernel={name}")


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("step", "source", "message"),
    [
        ({"args": "x, y"}, "def run(x, y)\n    pass", "k.py: expected ':'"),
        ({"args": "x, y"}, "def run(x, y, n): pass", "run(x, y, n) does not take 2 args"),
        ({"arrays": "torch"}, "def run(x, y, block, warps=4): pass", "run() asks for 'block'"),
        ({"arrays": "torch"}, "@triton.jit\ndef run(x, y): pass", "`call` a function that launches it"),
        ({"arrays": "torch"}, "import not_here\ndef run(x, y, *, n, warps=4): pass", ""),
        ({"args": "x, y"}, "def run(x): pass\nrun = wrapped(run)", ""),
    ],
)
def test_check_reads_python_without_running_it(step, source, message):
    code, printed = command(f"check kernel={doubling({'call': 'k.py:run'} | step, python=source)}")
    assert code == bool(message) and message in printed, printed


@pytest.mark.nvcc
def test_check_refuses_a_reference_with_a_wrong_name_and_a_launcher_that_cannot_load():
    source = "void elsewhere(); void solve(float*) { elsewhere(); }"
    words = f"check kernel={doubling({'launcher': 'k.cu:solve', 'args': 'x'}, cuda=source)}"
    code, printed = command(words)
    assert code == 1 and "undefined symbol" in printed and "`link`" in printed, printed
    write("r.py", "def twice(inp): pass")
    assert "twice() asks for 'inp'. Name its parameters from: x, n" in command(words)[1]
