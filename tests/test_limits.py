"""Input beyond a stated limit is refused at once, and input as users save it is read."""

import os
from pathlib import Path

import pytest
from support import OFFLINE, command, plan, python_kernel, results, saxpy

from pipeline.code.files import read_yaml
from pipeline.errors import UsageError
from pipeline.system.logs import KEPT_BYTES


def refusal(words):
    with pytest.raises(UsageError) as error:
        plan(words)
    return str(error.value)


def aliases(levels, copies):
    lines = (f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * copies)}]" for at in range(1, levels))
    return "\n".join(["a0: &a0 [1]", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (aliases(20, 9), "line 6: aliases stand for over 50,000 values"),
        (aliases(300, 1), "line 32: lists and mappings nest over 32 deep"),
        ("a: " + "[" * 2000 + "]" * 2000, "line 1: lists and mappings nest over 32 deep"),
        ("a: &a [1, {b: *a}]", "*a is inside its own anchor"),
        ("a: &a {<<: *a}", "*a is inside its own anchor"),
        ("a: " + "9" * 5000, "is not valid YAML"),
        ("a: " + "${" * 500 + "}" * 500, "is not valid YAML"),
        ("a: *none", "is not valid YAML"),
        ("#" * 2**23, "is over 4 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_yaml_beyond_a_limit_is_refused(text, message):
    Path("k.yaml").write_text(text)
    assert message in refusal("kernel=k.yaml") and message in refusal("experiment=k.yaml")


def test_interpolations_that_multiply_are_given_up(monkeypatch):
    monkeypatch.setattr("pipeline.planning.composition.INTERPOLATION_S", 0.2)
    Path("k.yaml").write_text("a0: x\n" + "".join(f"a{at + 1}: {f'${{a{at}}}' * 9}\n" for at in range(12)))
    assert "nest too deeply" in refusal("experiment=k.yaml")


def test_yaml_within_the_limits_is_read():
    Path("k.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: *a}\nc: " + "[" * 31 + "]" * 31)
    assert read_yaml(Path("k.yaml"))["b"] == {"x": 1, "y": {"x": 1}}


@pytest.mark.parametrize("key", ["kernel", "experiment"])
def test_a_pipe_is_no_yaml(key):
    os.mkfifo("k.yaml")
    assert "a pipe" in refusal(f"{key}=k.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("top", ["# été\n", "---\n", "# mine\n# @package _global_\n%YAML 1.1\n---\n"])
def test_an_experiment_and_its_parts_may_be_saved_in_any_way(top, encoding):
    files = {
        "experiment/mine.yaml": "defaults:\n  - override /timing: brief\nhydra: {sweeper: {params: {tile: '16,32'}}}\n",
        "timing/brief.yaml": Path(__file__).parents[1].joinpath("conf/timing/default.yaml").read_text(),
    }
    for name, text in files.items():
        Path("conf", name).parent.mkdir(parents=True)
        Path("conf", name).write_text(
            top.replace("_global_", "_global_" if "mine" in name else "timing") + text,
            encoding=encoding,
            newline="\r\n",
        )
    assert [trial.plan.params["tile"] for trial in plan("experiment=mine", config_dir=Path("conf"))] == [16, 32]


def test_sources_in_utf_16_run_as_clean_ones_do(cpu):
    kernel = saxpy()
    for path in Path().glob("saxpy.*"):
        path.write_text(path.read_text(), encoding="utf-16", newline="\r\n")
    cpu.passes(f"{kernel} size=100")


def chain(length, step):
    return {"v0": "n", **{f"v{at}": step.format(f"v{at - 1}") for at in range(1, length)}}


def test_a_chain_of_names_has_a_limit():
    (trial,) = plan(saxpy(let=chain(100, "{} + 1"), step={"grid": "v99"}) + " size=1")
    assert trial.plan.steps[0].grid[0] == 100
    assert "chain of over 100 names" in refusal(saxpy(let=chain(300, "{} + 1"), step={"grid": "v299"}))
    assert "nests too deeply" in refusal(saxpy(let=chain(90, "-" * 50 + "{}"), step={"grid": "v89"}))
    assert "beyond 2^256" in refusal(saxpy(let=chain(90, "{0} * {0}"), step={"grid": "v89"}))


@pytest.mark.parametrize("grid", ["10**5000", "4000000**4000000", "1 << 10**9", "0x" + "f" * 5000, "1, 0x" + "f" * 99])
def test_a_huge_number_is_refused(grid):
    assert "beyond 2^256" in refusal(saxpy(step={"grid": grid}))


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("tile=shuffle(range(1,10000000000))", "over 1,000,000 values"),
        ("tile=range(0,1,1e-30)", "over 1,000,000 values"),
        ("tile=range(0,inf)", "finite ends"),
        ("tile=" + "[" * 2000 + "]" * 2000, "nests too deeply"),
        ("tile=" + "[" * 100 + "]" * 100, "tile"),
        ("tile=" + "9" * 4000, "beyond 2^256"),
        ("tile=" + "9" * 5000, "cannot read"),
    ],
    ids=lambda text: text[:30],
)
def test_an_absurd_override_is_refused(word, message):
    assert message in refusal(word)


@pytest.mark.parametrize("option", ['{comment: "a\\ntouch b"}', '{"a\\ntouch b": 1}', '{comment: "a\\rb"}'])
def test_an_sbatch_option_is_one_line(option):
    Path("mine.yaml").write_text(f"defaults: [{{override /executor: slurm}}]\nexecutor: {{sbatch: {option}}}")
    assert "sbatch" in refusal("experiment=mine.yaml")
    assert "line break" in refusal(["executor=slurm", "executor.sbatch.comment=a\ntouch b"])


def test_a_log_keeps_its_start_and_its_end():
    flood = "print('first', flush=True); [os.write(1, b'x' * 2**20) for _ in range(number)]; os.write(2, b'\\nlast\\n')"
    status, _ = command(f"{python_kernel(flood + '; number > 8 and os.abort()')} -m number=8,9,0 {OFFLINE}")
    rows = results()
    assert status == 1 and list(rows.status) == ["ok", "crashed", "ok"] and rows.reason[1].endswith("last")
    logs = [Path("sweep/trials", name, "worker.log").read_text() for name in rows.trial]
    assert all(log.startswith("first\n") and log.endswith("\nlast\n") for log in logs)
    assert all(len(log) < 2 * KEPT_BYTES + 100 and "left out" in log for log in logs[:2]) and "x" not in logs[2]


def test_an_array_has_at_most_32_dimensions():
    declared = {"x": f"T[{'1, ' * 32}n]", "y": "T[n]"}
    assert "over 32 dimensions" in refusal(saxpy(op={"inputs": declared}))


def test_a_pipe_is_not_replaced_by_a_database():
    os.mkfifo("store.db")
    status, printed = command("size=8 device=cpu tracking.uri=sqlite:///store.db")
    assert status == 2 and "a pipe or a device" in printed and Path("store.db").is_fifo()
