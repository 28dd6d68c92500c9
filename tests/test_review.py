import json
from pathlib import Path

import pandas as pd
import pytest
from support import FORMAT_1, command, result, stored_sweep

from pipeline.cli.terminal import print_results
from pipeline.errors import UsageError
from pipeline.results.folder import SweepFolder
from pipeline.results.ranking import best_of_each, groups, rank
from pipeline.results.record import Result, write_results


def places(*results):
    return [(place.result.kernel, place.rank, place.tied) for place in rank(results)]


def test_a_sweep_stored_in_format_1_opens():
    stored = [FORMAT_1.result(name) for name in FORMAT_1.manifest().trials]
    write_results(Path("results.csv"), stored)
    old, new = pd.read_csv(FORMAT_1.path / "results.csv"), pd.read_csv("results.csv")
    pd.testing.assert_frame_equal(new[old.columns], old)


def test_a_later_format_is_refused():
    Path("result.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UsageError, match="later release"):
        Result.load(Path())


def test_results_within_noise_tie_in_any_order():
    field = [result("a", 1.0), result("b", 1.004), result("c", 1.1), result("wrong", 0.1, status="wrong")]
    expected = [("a", 1, True), ("b", 1, True), ("c", 3, False), ("wrong", None, False)]
    assert places(*field) == places(*reversed(field)) == expected
    assert places(result("a", 1.0, width=0.06), result("c", 1.1, width=0.06))[1] == ("c", 1, True)


def test_ratios_measured_side_by_side_outrank_times_measured_apart():
    assert places(result("baseline", 1.0, ratio=1), result("hot", 1.05, ratio=1.1))[0] == ("hot", 1, False)


@pytest.mark.parametrize(
    "change",
    [{"cache": "warm"}, {"emulated": True}, {"timing": "other"}, {"problem": "other"}, {"protocol": "iterations=50"}],
)
def test_results_under_different_conditions_are_never_ranked_together(change):
    assert len(groups([result("a", 1), result("b", 2)])) == 1
    assert len(groups([result("a", 1), result("b", 2, **change)])) == 2


def test_tables_that_differ_only_in_their_protocol_say_how(capsys):
    print_results([result("a", 1, protocol=f"precision=0.01 iterations={count}") for count in (1, 50)])
    text = capsys.readouterr().out
    assert "timing, iterations=1)" in text and "timing, iterations=50)" in text and "precision" not in text


def test_a_result_above_the_limit_is_shown_as_doubted_and_never_wins():
    reason = "above the limit: memory peaks at 3352 GB/s"
    stored_sweep("sweep", [result("cheat", 0.01, flags=[reason]), result("honest", 1, flags=["stated tolerance"])])
    found = SweepFolder(Path("sweep")).load().results
    assert places(*found) == [("honest", 1, False), ("cheat", None, False)]
    assert [(best.winner.kernel, best.flags) for best in best_of_each(found)] == [("honest", ["stated tolerance"])]
    assert best_of_each(found[:1]) == [] and "stated tolerance" in str(best_of_each(found)[0])
    assert "1 doubted" in command("report sweep --format markdown")[1] and command("export sweep")[0] == 0
    assert [entry["kernel"] for entry in json.loads(Path("sweep/winners.json").read_text())["winners"]] == ["honest"]


def test_a_tuning_has_one_winner_with_its_ratio_to_the_users_baseline():
    def timed(tile, stage, ratio, baseline):
        interval = {"vs_baseline_low": ratio - 0.001, "vs_baseline_high": ratio + 0.001}
        return result("k", 1, ratio=ratio, metrics=interval, params={"tile": tile}, stage=stage, baseline=baseline)

    found = [result("k", 0.5, params={"tile": 1}, stage="screening"), timed(1, "final", 1, "k")]
    found += [timed(2, "final", 1.02, "k"), timed(2, "against the baseline", 0.916, "library")]
    (best,) = best_of_each(found)
    assert str(best).endswith("k tile=2, 1 ms, 0.916x the speed of library")


def test_users_text_stays_text(capsys):
    hostile = result("=cmd()", 1, status="wrong", reason='[/bold] "a,b"\x1b[2J', params={"status": "@x", "shift": -1})
    write_results(Path("results.csv"), [hostile])
    row = pd.read_csv("results.csv").iloc[0]
    assert (row.kernel, row.status, row.param_status, row["shift"]) == ("'=cmd()", "wrong", "'@x", -1)
    assert row.reason == hostile.reason
    print_results([hostile])
    assert '[/bold] "a,b"?[2J' in capsys.readouterr().out
