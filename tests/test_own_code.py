"""What runs is what is on disk: however a file is found, an edit to it is run, and it is stored for `replay`."""

import os
import shutil
from pathlib import Path

import pytest
from doubling import KERNEL, LAUNCH, doubling, write
from support import OFFLINE, command, plan, results

import pipeline
from pipeline.compilers.build import build

QUIET = {"tracking": {"uri": "none"}, "warmup": 1, "iterations": 1, "device": "cpu"}
CALL = {"call": "k.py:run", "args": "x, y"}
SCALED = KERNEL.replace("2 *", "FACTOR *")
RUN = "def run(x, y):\n    y[:] = factor.FACTOR * x\n"


def in_cuda(include, file, flags=""):
    write(f"project/{file}", "#define FACTOR 2\n")
    return doubling(LAUNCH | {"flags": flags}, cuda=f"{include}\n{SCALED}", folder="project"), f"project/{file}"


def in_python(source, file):
    write(f"project/{file}", "FACTOR = 2\n")
    return doubling(CALL, python=source, folder="project"), f"project/{file}"


def through_the_environment(monkeypatch):
    monkeypatch.setenv("CPATH", str(Path("project/far").resolve()))
    return in_cuda("#include <factor.h>", "far/factor.h")


def in_a_reference(_):
    kernel, file = in_python("def run(x, y):\n    y[:] = 2 * x\n", "deep/factor.py")
    write(
        "project/r.py",
        "import importlib\ndef twice(x):\n    return importlib.import_module('deep.factor').FACTOR * x\n",
    )
    return kernel, file


def in_a_rule(_):
    write("project/rule.py", "def derive():\n    return {'factor': __import__('factor').FACTOR}\n")
    write("project/factor.py", "FACTOR = 2\n")
    step = LAUNCH | {"defines": {"FACTOR": "factor"}}
    return doubling(step, cuda=SCALED, folder="project", derive="rule.py:derive"), "project/factor.py"


HERE = "import pathlib, sys, importlib.util\nhere = pathlib.Path(__file__).parent\n"
WAYS = {
    "a bare name under -I": lambda _: in_cuda("#include <factor>", "inc/factor", "-I inc"),
    "a macro's header": lambda _: in_cuda("#define STR(s) #s\n#include STR(sub dir/f.inc)", "sub dir/f.inc"),
    "CPATH": through_the_environment,
    "an import within the call": lambda _: in_python(RUN.replace(":\n", ":\n    import factor\n", 1), "factor.py"),
    "sys.path": lambda _: in_python(
        f"{HERE}sys.path.insert(0, str(here / 'lib'))\nimport factor\n{RUN}", "lib/factor.py"
    ),
    "a file's location": lambda _: in_python(
        f"{HERE}spec = importlib.util.spec_from_file_location('f', here / 'lib/f.py')\n"
        f"spec.loader.exec_module(factor := importlib.util.module_from_spec(spec))\n{RUN}",
        "lib/f.py",
    ),
    "a reference's import": in_a_reference,
    "a rule's import": in_a_rule,
}


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_is_run_within_one_process_and_the_old_text_is_stored(way, monkeypatch):
    kernel, file = WAYS[way](monkeypatch)
    first = pipeline.run(kernel=kernel, out="sweep", **QUIET)
    assert list(first.status) == ["ok"], first.reason[0]
    assert pipeline.run(kernel=kernel, out="sweep", **QUIET).started[0] == first.started[0]
    shutil.copytree("sweep", "before")
    times = Path(file).stat()
    write(file, Path(file).read_text().replace("2", "3"))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))  # neither its length nor its time tells
    assert list(pipeline.run(kernel=kernel, out="sweep", **QUIET).status) == ["wrong"]
    assert command("replay before out=edited tracking.uri=none")[0] == 0
    shutil.rmtree("project")
    monkeypatch.delenv("CPATH", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("empty").resolve()))
    assert command("replay before out=gone tracking.uri=none")[0] == 0


def test_a_new_header_that_hides_the_old_one_is_noticed():
    kernel, _ = in_cuda("#include <factor.h>", "second/factor.h", "-Ifirst -Isecond")
    assert list(pipeline.run(kernel=kernel, out="sweep", **QUIET).status) == ["ok"]
    write("project/first/factor.h", "#define FACTOR 3\n")
    assert list(pipeline.run(kernel=kernel, out="sweep", **QUIET).status) == ["wrong"]


def test_two_kernels_with_the_same_file_names_stay_apart():
    for folder, factor in (("a/good", 2), ("b/bad", 3), ("c/good", 2)):
        write(f"{folder}/factor.py", f"FACTOR = {factor}\n")
        doubling(CALL, python=RUN.replace(":\n", ":\n    import factor\n", 1), folder=folder)
    command(f"-m kernel=b/bad/k.yaml,c/good/k.yaml baseline=a/good/k.yaml device=cpu {OFFLINE}")
    assert dict(zip(results().kernel, results().status, strict=True)) == {
        "a/good/k": "ok",
        "bad/k": "wrong",
        "c/good/k": "ok",
    }
    assert "c/good/k" in Path("sweep/report.html").read_text()


def test_a_large_library_is_stored_once_for_a_sweep():
    for index in range(300):
        write(f"project/lib/part{index}.h", f"// {os.urandom(500).hex()}\n")
    kernel, _ = in_cuda(
        "".join(f"#include <part{index}.h>\n" for index in range(300)) + "#include <f.h>", "lib/f.h", "-Ilib"
    )
    assert command(f"kernel={kernel} -m size=1,2,3 device=cpu {OFFLINE}")[0] == 0
    assert all(path.stat().st_size < 10_000 for path in Path("sweep").glob("trials/*/sources.zip"))
    assert len(list(Path("sweep/inputs").iterdir())) == 1
    shutil.rmtree("project")
    assert command(f"replay sweep/trials/{results().trial[2]} out=again tracking.uri=none")[0] == 0


@pytest.mark.nvcc
def test_nvcc_says_what_it_read_too():
    kernel, file = in_cuda("#include <factor>", "a, b/factor", ["-Ia, b"])
    first = build(plan(f"kernel={kernel}")[0].plan.units[0])
    assert list(first.found.present) == [str(Path(file).resolve())]
    write(file, "#define FACTOR 3\n")
    assert build(plan(f"kernel={kernel}")[0].plan.units[0]).path.read_bytes() != first.path.read_bytes()


def test_derive_choose_and_shadowed_names(cpu):
    write(
        "rule.py",
        """
        from pipeline import Skip
        def derive(given, n):
            if given.get("block") == 3:
                raise Skip("three is unlucky")
            return {"block": min(n, 64)}
        def choose(n):
            return ("small/k.yaml", {"block": 2}) if n < 8 else None
        """,
    )
    step = LAUNCH | {"grid": "cdiv(n, block)", "block": "block", "args": "int32(count), x, y"}
    shared = {"op": {"let": {"count": "0"}}, "let": {"count": "n"}}
    doubling(step, folder="small", params={"block": 1}, **shared)
    kernel = doubling(
        step, params={"block": {"values": [8]}}, derive="rule.py:derive", choose="rule.py:choose", **shared
    )
    command(f"kernel={kernel} -m size=4,16 block=null,3 device=cpu {OFFLINE}")
    assert list(zip(results().status, results().reason, strict=True))[-2:] == [
        ("ok", ""),
        ("skipped", "three is unlucky"),
    ]
    assert results().block[2] == 16
    shutil.rmtree("small")
    assert command(f"replay sweep/trials/{results().trial[0]} out=again tracking.uri=none")[0] == 0


def test_a_rule_may_compute_with_numpy(cpu):
    write(
        "rule.py",
        """
        import numpy as np
        def derive(n):
            return {"block": np.minimum(n, 32), "blocks": (np.int32(-(-n // 32)), 1), "fits": np.int64(n) < 100}
        def choose(n):
            return ("small/k.yaml", {"block": np.int64(2)}) if n < 8 else None
        """,
    )
    doubling(LAUNCH | {"grid": "cdiv(n, block)", "block": "block"}, folder="small", params={"block": 1})
    rules = {"derive": "rule.py:derive", "choose": "rule.py:choose", "require": ["fits"]}
    kernel = doubling(LAUNCH | {"grid": "blocks", "block": "block"}, params={"block": {"values": [8]}}, **rules)
    assert command(f"kernel={kernel} -m size=4,40,128 device=cpu {OFFLINE}")[0] == 0
    assert list(results().status) == ["ok", "ok", "skipped"] and results().block[1] == 32


@pytest.mark.parametrize("value", ["{1, 2}", "np.arange(2)", "(1, object())"])
@pytest.mark.parametrize("key", ["derive", "choose"])
def test_a_parameter_that_cannot_be_stored_is_refused(key, value):
    answer = {"derive": f"{{'block': {value}}}", "choose": f"'small/k.yaml', {{'block': {value}}}"}[key]
    write("rule.py", f"import numpy as np\ndef rule():\n    return {answer}\n")
    doubling(LAUNCH, folder="small", params={"block": 1})
    kernel = doubling(LAUNCH, params={"block": 1}, **{key: "rule.py:rule"})
    with pytest.raises(pipeline.UsageError, match=r"parameter block .* Give it a number"):
        plan(f"kernel={kernel} size=4")
