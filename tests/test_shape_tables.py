"""`size=FILE.csv`."""

from pathlib import Path

import pytest
from support import OFFLINE, command, plan, planned, results

import pipeline
from pipeline.errors import UsageError

CLEAN = [("mlp up", "16x4096x1024"), ("head", "8x50257x768")]


def shapes(text, words="", encoding="utf-8"):
    Path("layers.csv").write_text(text, encoding=encoding)
    return [(trial.plan.problem.name, trial.plan.problem.size) for trial in plan(f"size=layers.csv {words}")]


@pytest.mark.parametrize(
    "text",
    [
        "name,m,n,k\nmlp up,16,4096,1024\nhead,8,50257,768\n",
        "Shapes by m n k\n\nK;N;M;Name;;\r\n1.024;4.096;16,0;mlp up;;\r\n;;;;;\r\n768;50.257;8;head\r\n",
        '"","name","m","n","k"\n0,"mlp up",16,"4,096",1k\n# 1,old,1,1,1\n2,head,8,50257,768.0\n',
        "| name | m | n | k |\n|---|--:|--:|--:|\n| mlp up | 16 | 4 096 | 1024 |\n| head | 8 | 50257 | 768 |\n",
        '# m  n     k    name\n16   4096  1024 "mlp up"\n8\t50257  768  head\n',
        "name\tsize\nmlp up\t16x4kx1k\nname\tsize\nhead\t8x50257x768\n",
    ],
)
def test_however_it_was_saved(text):
    assert shapes(text) == shapes(text, encoding="utf-16") == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("16,4096,1024\n", "Begin it with name,m,n,k"),
        ("m,n,k\n", "has no shapes"),
        ("m,n\n1,2\n", "has no column k. Add one, or set k="),
        ("m,n,k,M\n1,2,3,4\n", "two columns m"),
        ("m,n,k\n1,2,3\n1,,3\n", "line 3, column n is empty"),
        ("m,n,k\n1,2.5,3\n", "line 2, column n: 2.5 is not a size"),
        ("m,n,k\n1,4,096,3\n", "line 2 has 4 cells"),
        ("m,n,k,note\n1,4,096,3\n", "096 may or may not hold thousands"),
        ("m;n;k\n1;2.000;3\n", "2.000 may or may not hold thousands"),
        ("name,m,n,k\na,1,1,1\nb,2,2,2\nTotal,3,3,3\n", "may add up the others"),
        ("m,n,k,layout\n1,2,3,tn\n", "unknown layout 'tn'"),
    ],
)
def test_what_is_in_doubt_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        shapes(text)


def test_the_sweeps_keys_fill_in_and_override_columns():
    text = "name,n,k,dtype,layout,layuot\nq,64,32,FP16,nt\no,64,32,fp16,nt\nup,128,32,,\n"
    assert shapes(text, "m=1,2") == [("q / o", "1x64x32"), ("up", "1x128x32"), ("q / o", "2x64x32"), ("up", "2x128x32")]
    sweep = planned("size=layers.csv m=1")
    assert [(it.plan.problem.dtype, it.plan.problem.options["layout"]) for it in sweep.trials] == [
        ("fp16", "nt"),
        ("fp32", "nn"),
    ]
    assert sweep.notices == ["Read 3 shapes from layers.csv, 2 of them distinct; columns not used: 'layuot'."]
    assert shapes(text, "m=1 n=8 dtype=fp64 layout=nn") == [("q / o / up", "1x8x32")]


def test_paths_mix_with_numbers():
    for name in ("a (1),000.csv", "b.csv", "64"):
        Path(name).write_text("m,n,k\n1,2,3\n")
    assert len(plan(["size=a (1),000.csv"])) == 1
    assert [trial.plan.problem.size for trial in plan("size=b.csv,64")] == ["1x2x3", "64x64x64"]
    with pytest.raises(UsageError, match=r"cannot read c\.csv"):
        plan("size=c.csv")


def test_names_reach_the_results_the_report_and_a_replay():
    names = ["<b>${up}</b>", "down"]
    Path("layers.csv").write_text(f"name,m,n,k\n{names[0]},8,16,8\n{names[1]},8,8,16\n")
    code, printed = command(f"kernel=naive_gemm size=layers.csv {OFFLINE}")
    assert code == 0 and f"{names[0]} 8x16x8" in printed and list(results().shape_name) == names
    report = Path("sweep/report.html").read_text(encoding="utf-8")
    assert "down 8x8x16" in report and names[0] not in report
    Path("layers.csv").unlink()
    assert command(f"replay sweep/trials/{results().trial[0]} out=again tracking.uri=none")[0] == 0
    assert list(pipeline.load_results("again").shape_name) == names[:1]
