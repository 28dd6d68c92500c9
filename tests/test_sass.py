"""`sass`."""

import shutil
from pathlib import Path

import pytest
from doubling import KERNEL, LAUNCH, doubling
from support import OFFLINE, ROOT, command, results

from pipeline.compilers.nvcc import find_tool
from pipeline.tools.sass import MachineCode, difference, read_listing

LISTING = """
    code for sm_90
        Function : _Z1fPf
    .headerflags @"EF_CUDA_SM90"
        /*0000*/                   LDC R1, c[0x0][0x28] ;        /* 0x00000a00ff017b82 */
                                                                 /* 0x000fe20000000800 */
        /*0010*/                   FADD R2, R1.reuse, R1 ;       /* 0x0000000000007919 */
        /*0020*/              @!P0 BRA 0x10 ;                    /* 0xfffffffc00fc7947 */
        /*0030*/                   NOP;                          /* 0x0000000000007918 */
"""
needs_disassembler = pytest.mark.skipif(not find_tool("cuobjdump"), reason="needs cuobjdump and nvdisasm")


def test_addresses_become_labels_and_registers_do_not_count():
    def code(text):
        return [MachineCode(*item) for item in read_listing(text).items()]

    (kernel,) = code(LISTING)
    assert kernel.lines == ["    LDC R1, c[0x0][0x28]", ".L0:", "    FADD R2, R1.reuse, R1", "    @!P0 BRA .L0"]
    assert kernel.opcodes == {"LDC": 1, "FADD": 1, "BRA": 1}
    renumbered = code(LISTING.replace("R1.reuse", "R7"))
    assert not difference([kernel], renumbered, False) and difference([kernel], renumbered, True)
    assert "+    FMUL R, R, R" in difference([kernel], code(LISTING.replace("FADD", "FMUL")), False)


@pytest.mark.nvcc
@needs_disassembler
def test_stored_trials_are_shown_and_compared_after_their_source_is_gone(kind):
    source = "template <int Way>" + KERNEL.replace("2 * x[i]", "Way ? fmaf(x[i], n > 0, x[i]) : x[i] + x[i]")
    source += "__global__ void unused(double* y) { *y *= *y; }"
    kernel = doubling(LAUNCH | {"template": "way"}, cuda=source, folder="my", params={"way": 0})
    assert command(f"kernel={kernel} -m way=0,1 device={kind} {OFFLINE}")[0] == 0
    assert "The instructions are the same" in command(f"sass kernel={kernel} size=100,200")[1]
    shutil.rmtree("my")
    first, second = (f"sweep/trials/{trial}" for trial in results().trial)
    code, printed = command(f"sass {first} arch=sm_80")
    assert code == 0 and all(word in printed for word in ("way=0", "sm_80", "twice<0>", "FADD")), printed
    assert "DMUL" not in printed
    for words in (f"{first} {second}", f"{first} way=0,1"):
        lines = command(f"sass {words}")[1].splitlines()
        assert [line[0] for line in lines if " FADD" in line or " FFMA" in line] == ["-", "+"], lines


@pytest.mark.nvcc
@needs_disassembler
def test_a_launchers_kernels_and_a_trial_of_an_earlier_release():
    assert "multiply<32, 4>" in command(f"sass kernel={ROOT}/examples/gemm/gemm.yaml tile=32")[1]
    (trial,) = Path(ROOT, "tests/formats/2/trials").glob("*c849")
    assert "FFMA" in command(f"sass {trial}")[1]


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name a trial"),
        ("kernel=tiled_gemm tile=8,16,32", "one trial or two"),
        ("kernel=tiled_gemm tile=64", "is skipped"),
        ("kernel=numpy_gemm", "compiles no kernel of its own"),
    ],
)
def test_what_has_no_machine_code_is_refused(words, message):
    code, printed = command(f"sass {words}")
    assert code == 2 and message in printed, printed
