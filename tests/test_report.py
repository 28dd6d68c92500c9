"""The report in a real browser, its Markdown, and `load_results`."""

import itertools
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import FORMAT_1, command, result, stored_sweep

from pipeline import load_results
from pipeline.cli.terminal import print_results
from pipeline.results.ranking import best_of

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\">|[a](b)"
TOO_FAST = "above the limit: arithmetic peaks at 67 TFLOP/s"
# Pairs of labels in one chart that cover each other. Labels may be turned, so one's corners go into the other's frame.
OVERLAPS = """
return [...document.querySelectorAll(".chart")].flatMap(chart => {
  const labels = [...chart.querySelectorAll("text")].filter(label => label.getBoundingClientRect().width);
  const isApart = (a, b) => {
    const own = a.getBBox(), box = b.getBBox(), into = a.getScreenCTM().inverse().multiply(b.getScreenCTM());
    const corners = [0, box.width].flatMap(x => [0, box.height].map(y => new DOMPoint(box.x + x, box.y + y)));
    const xs = corners.map(corner => corner.matrixTransform(into).x - own.x);
    const ys = corners.map(corner => corner.matrixTransform(into).y - own.y);
    return Math.max(...xs) < 2 || Math.min(...xs) > own.width - 2
      || Math.max(...ys) < 2 || Math.min(...ys) > own.height - 2;
  };
  return labels.flatMap((a, index) => labels.slice(0, index).filter(b => !isApart(a, b) && !isApart(b, a))
    .map(b => [a.textContent, b.textContent]));
});"""


def shape(m, **more):
    return {"size": f"{m}x8x8", "sizes": {"m": m, "n": 8, "k": 8}, "problem": str(m), **more}


def timed(kernel, time, ratio, baseline="peer", metrics=(), **changes):
    """A result that was timed side by side with a baseline."""
    interval = {"vs_baseline_low": ratio - 0.001, "vs_baseline_high": ratio + 0.001}
    return result(kernel, time, ratio=ratio, baseline=baseline, metrics=interval | dict(metrics), **changes)


def grid(sizes, tiles, slowdown=1):
    for size, tile_m, tile_n in itertools.product(sizes, tiles, tiles):
        time = slowdown * size / 1000 * (1 + abs(tile_m - 2) + abs(tile_n - 3))
        metrics = {"roofline": 0.01 / time, "peak_gbps": 3352, "peak_tflops": 200, "energy_j": time / (2 + tile_m)}
        metrics |= {"registers": 30 + tile_m, "occupancy": 0.5, "error": 1e-6 * (1 + tile_n)}
        params, label = {"tile_m": tile_m, "tile_n": tile_n}, f"k fp32 {size}x8x8 tile_m={tile_m} tile_n={tile_n}"
        yield timed("k", time, size / time / 500, params=params, metrics=metrics, label=label, **shape(size))


def tuning():
    """tile=64 leads the screening and loses the final. `stages` matters most, and `unroll` least."""
    for tile, stages, unroll in itertools.product((64, 128, 256), (2, 4), (1, 2)):
        time = {64: 1, 128: 1.03, 256: 1.3}[tile] * {2: 1.8, 4: 1}[stages] * {1: 1.12, 2: 1}[unroll]
        yield result("k", time, params={"tile": tile, "stages": stages, "unroll": unroll}, stage="screening")
    loser, winner = ({"tile": tile, "stages": 4, "unroll": 2} for tile in (64, 128))
    yield result("k", 1.1, ratio=1, baseline="k", params=loser, stage="final")
    yield timed("k", 1.11, 1.05, "k", params=winner, stage="final")
    yield timed("k", 1.1, 0.916, "library", params=winner, stage="against the baseline")


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent.trim())"
    return browser.execute_script(script, selector)


def resize(browser, width):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    script = """const done = arguments[0], charts = [...document.querySelectorAll("section > .charts .chart")];
        setInterval(() => charts.every(chart => chart.dataset.width == chart.clientWidth) && done(), 20)"""
    browser.execute_async_script(script)


def open_report(browser, folder):
    assert command(f"report {folder.path}")[0] == 0
    browser.get("about:blank")
    browser.get_log("browser")  # this empties it of what an earlier test's page logged
    browser.get((folder.path / "report.html").resolve().as_uri())
    resize(browser, 1280)


def charts(browser, heading):
    """The data of a section's charts."""
    section = browser.find_element("xpath", f"//section[h2='{heading}']")
    return [json.loads(each.get_attribute("textContent")) for each in section.find_elements("tag name", "script")]


def assert_fits_every_screen(browser, in_view):
    script = """return [...document.querySelectorAll(arguments[0])].map(each => each.getBoundingClientRect())
        .map(box => box.width > 0 && box.left >= 0 && box.right <= innerWidth)"""
    for width in (1280, 1920, 390):
        resize(browser, width)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert set(browser.execute_script(script, in_view)) == {True}, width
        assert browser.execute_script(OVERLAPS) == [], width
    assert not browser.get_log("browser")


def test_the_report_leads_with_the_winner_draws_all_it_has_and_sorts(browser):
    hostile = [result(HOSTILE, 1, params={"x": HOSTILE}), result(HOSTILE, 1, status="compile_error", reason=HOSTILE)]
    stored_sweep("outputs/before", grid([100], [2]), started=1e9, environment={"git_commit": "abcdef0123"})
    folder = stored_sweep("outputs/now", [*grid([100, 200], [1, 2, 3]), *hostile], missing=["unborn"], command=HOSTILE)
    (folder.trial(folder.manifest().trials[-2]) / "compile.log").write_text(HOSTILE)
    trace = "time_s,phase,power_w,sm_clock_mhz\n0,warm-up,100,1900\n1,kernel,600,\n2,done,90,1900\n"
    (folder.trial(folder.manifest().trials[5]) / "nvml.csv").write_text(trace)
    open_report(browser, folder)

    drawn = ["Rates", "What each parameter costs", "Heat maps", "Time against energy", "Time against error"]
    drawn += ["Roofline", "Power and clocks", "History"]
    assert texts(browser, "h2") == ["Winners", *drawn, "Trials", "Failures and skips"]
    assert texts(browser, "#winners td")[1:4] == ["k tile_m=2 tile_n=3", "0.1000", "2.000x peer"]
    assert all(
        each.find_elements("css selector", ".trace, .hm") for each in browser.find_elements("class name", "chart")
    )
    assert {"beforeabcdef0", "now"} <= {*texts(browser, ".xtick")} and "kernel" in texts(browser, ".legendtext")
    notes = texts(browser, "figure .note")
    assert "200 TFLOP/s is the arithmetic limit in fp32 of k." in notes and any(
        "3352 GB/s is" in each for each in notes
    )
    assert texts(browser, "pre") == [HOSTILE] and "unborn" in texts(browser, "#failures td")
    assert browser.title == "now" and not browser.find_elements("css selector", "img")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0

    assert texts(browser, "#trials th")[:5] == ["kernel", "time ms", "speed vs", "joules", "flags"]
    for descending in (False, True):
        browser.find_element("css selector", "#trials th:nth-child(2)").click()
        times = [float(text) for text in texts(browser, "#trials td:nth-child(2)") if text]
        assert len(times) == 19 and times == sorted(times, reverse=descending)
    assert_fits_every_screen(browser, "code, #trials td:first-child")


def test_doubts_the_verdict_and_the_mean_ratio_are_in_view_on_every_screen(browser):
    def sweep(name, slowdown, *more, **manifest):
        found = [
            timed(
                "k", slowdown if m == 40 else 1, ratio, label=f"k {m}", ran="other", shape_name=f"layer {m}", **shape(m)
            )
            for m, ratio in ((10, 2), (20, 1), (40, 0.25))
        ]
        found[0].flags.append("stated tolerance: c within rtol=0.001")
        return stored_sweep(f"outputs/{name}", [*found, *more], command="x" * 400, **manifest)

    sweep("2026-01-05_03-00-01_ab12cd", 1, started=1e9)
    open_report(browser, sweep("tuesday", 1.2, timed("k", 1e-4, 5000, flags=[TOO_FAST], **shape(80))))

    assert texts(browser, "#verdict p")[0].startswith("1 slower, 2 same, 1 new: tuesday against 2026-01-05_03-00-01_ab")
    assert texts(browser, "#changes td")[:3] == ["k 40", "slower", "+20.0%"]
    assert texts(browser, "#doubted .bad") == texts(browser, "#trials .bad") == [f"doubted, {TOO_FAST}"]
    assert (
        texts(browser, "#winners .flag") == texts(browser, "#trials .flag") == ["stated tolerance: c within rtol=0.001"]
    )
    assert texts(browser, "#winners td[data-header=ran]") == ["other"] * 3
    (mean,) = texts(browser, "#means p")
    assert (
        "0.794x the speed of peer, as the geometric mean of 3 of 4 shapes. The worst is 0.250x, on layer 40 40x8x8"
        in mean
    )
    assert charts(browser, "Against the baseline")[0]["data"][0]["x"] == [1, 0, -0.75]  # bars start at 1
    assert "layer 10 10x8x8" in texts(browser, ".ytick") and "layer 10 10x8x8" in texts(browser, ".xtick")
    assert "layer 10 10x8x8" in texts(browser, "#winners .plain")
    assert max(charts(browser, "Rates")[0]["data"][0]["y"]) == 2
    assert_fits_every_screen(browser, "code, .bad, .flag")

    resize(browser, 800)
    script = """const box = document.querySelector("#trials .scroll"); box.scrollLeft = 9999;
        return [box.scrollLeft > 0, box.querySelector(".name").getBoundingClientRect().left >= 0]"""
    assert browser.execute_script(script) == [True, True]


def test_a_tuning_leads_with_its_final_and_ranks_its_parameters(browser):
    open_report(browser, stored_sweep("tuned", tuning(), kind="tune"))
    winner = "k tile=128 stages=4 unroll=2"
    assert texts(browser, "h2")[:3] == ["Winners", "The final", "What each parameter costs"]
    assert texts(browser, "#winners td")[1:4] == [winner, "1.110", "0.916x library"]
    assert (
        len(texts(browser, "#winners tbody tr")) == 1 and "Screening is rough" in texts(browser, "section > .note")[0]
    )
    assert texts(browser, "#trials td")[:3] == [winner, "1.110", "1.050x front runner"]
    assert charts(browser, "The final")[0]["layout"]["yaxis"]["ticktext"] == ["tile=128", "tile=64"]
    assert texts(browser, ".effects dt") == ["stages", "tile", "unroll"]
    assert texts(browser, ".effects span")[:5] == ["2 +80%", "4 ★", "64 +5.0%", "128 ★", "256 +30%"]
    heat = charts(browser, "Heat maps")[0]["data"][0]
    assert (heat["x"], heat["y"]) == (["2", "4"], ["64", "128", "256"])
    assert heat["text"][1][1] == "★" and heat["z"][1][1] == max(map(max, heat["z"])) > heat["z"][0][1]
    assert_fits_every_screen(browser, ".effects span")


def test_a_value_that_a_search_hardly_tried_is_marked_and_ranks_nothing(browser):
    times = {(tile, 4, False): 1 + tile / 1000 for tile in range(8, 120, 8)} | {(8, 4, True): 1.5, (112, 12, False): 9}
    names = ("tile", "stages", "swap")
    found = [
        result("k", time, params=dict(zip(names, key, strict=True)), stage="screening") for key, time in times.items()
    ]
    open_report(browser, stored_sweep("tuned", found, kind="tune"))
    assert texts(browser, ".effects dt") == ["swap", "tile", "stages"]
    assert "12 +793%?" in texts(browser, ".effects .unsure") and "true +49%" in texts(browser, ".effects .shade2")
    ((heat,),) = (chart["data"] for chart in charts(browser, "Heat maps"))
    assert heat["x"] == ["false", "true"] and len(heat["y"]) == 14
    assert_fits_every_screen(browser, ".effects span")


def test_the_front_has_only_what_nothing_beats_on_both_time_and_energy(browser):
    points = {"fast": (1, 9), "beaten": (2, 9.5), "between": (2, 5), "frugal": (3, 4), "slow": (4, 4.5)}
    common = {"objective": "energy", "stage": "final"}
    found = [result(name, time, metrics={"energy_j": joules}, **common) for name, (time, joules) in points.items()]
    open_report(browser, stored_sweep("tuned", found, kind="tune"))
    front = charts(browser, "Time against energy")[0]["data"][-1]
    assert (front["x"], front["y"]) == ([1, 2, 3], [9, 5, 4]) and texts(browser, "#winners .name") == ["frugal"]
    assert texts(browser, "h2")[:3] == ["Winners", "The final", "Time against energy"]


@pytest.mark.slow
def test_ten_thousand_trials_stay_small_and_can_be_filtered(browser):
    folder = stored_sweep("sweep", grid(range(100, 200), range(10)))
    open_report(browser, folder)
    assert (folder.path / "report.html").stat().st_size < 20e6 and texts(browser, "#trials .count") == ["50 of 10000"]
    browser.find_element("css selector", "#trials input").send_keys("177x8x8 tile_m=4")
    assert texts(browser, "#trials .count") == ["10 of 10"] and not browser.get_log("browser")


def test_the_terminal_says_what_each_ratio_is_against_and_what_ran(capsys):
    print_results(list(tuning()))
    text = capsys.readouterr().out
    assert "vs front runner" in text and "vs baseline" not in text and text.count("tile=128") == 1
    print_results([timed("auto", 1, m / 20, ran="k", ran_params={"tile": 8}, **shape(m)) for m in (10, 20, 40)])
    text = capsys.readouterr().out
    assert "vs peer" in text and " ran " in text and "k tile=8" in text and "auto has 1.000x the speed of peer" in text
    print_results([result("k", 1, ran="k")])
    assert " ran " not in capsys.readouterr().out


def test_a_winners_line_names_its_ties_by_what_differs():
    found = [result("k", 1, params={"tile": 8, "stages": stages}) for stages in range(5)]
    assert str(best_of(found)).endswith("k tile=8 stages=0, 1 ms. It ties with stages=1; stages=2; stages=3; 1 more")


def test_each_swept_baseline_gets_its_own_mean_and_one_with_a_rule_gets_one(capsys):
    shapes = (10, 20, 40)
    print_results([timed("k", 1, tile, baseline_params={"tile": tile}, **shape(m)) for m in shapes for tile in (2, 4)])
    text = capsys.readouterr().out
    assert "2.000x the speed of peer tile=2" in text and "4.000x the speed of peer tile=4" in text
    assert text.count("Ratios are to peer tile=4.") == 3
    print_results([timed("k", 1, 2, baseline_params={"tile": m}, **shape(m)) for m in shapes])
    assert "2.000x the speed of peer, as the geometric mean of 3 shapes" in capsys.readouterr().out


def test_markdown_covers_several_sweeps_and_keeps_text_inert():
    stored_sweep("one", grid([100], [2, 3]))
    stored_sweep("two", [result("bad", 1, status="wrong", reason=HOSTILE, size="9")])
    code, text = command("report one two --format markdown")
    assert code == 0 and "| k tile_m=2 tile_n=3 | 0.1000 | 2.000x peer |" in text
    assert r"\<img" in text and r"\|\[a\]" in text
    assert command("report one two")[0] == 0 and Path("report.html").exists()


def test_the_verdict_passes_over_a_sweep_that_compare_would_refuse():
    stored_sweep("monday", grid([100], [2]), started=1e9)
    stored_sweep("elsewhere", [result("k", 9, device="A100", **shape(100))], started=1.1e9)
    stored_sweep("tuesday", grid([100], [2], slowdown=0.5))
    assert "**1 faster**: tuesday against monday" in command("report tuesday --format markdown")[1]
    assert "by compare" not in command("report monday --format markdown")[1]


def test_results_load_with_their_types_and_without_the_csv():
    shutil.copytree(FORMAT_1.path, "sweep")
    Path("sweep/results.csv").unlink()
    frame = load_results("sweep")
    assert (
        list(frame.status) == ["ok", "skipped"]
        and list(frame.m) == [16, 16]
        and frame.time_ms.isna().tolist() == [False, True]
    )
    kinds = {
        "time_ms": "float64",
        "energy_j": "float64",
        "tile": "Int64",
        "registers": "Int64",
        "accumulate": "boolean",
    }
    assert {name: str(frame[name].dtype) for name in kinds} == kinds and pd.api.types.is_string_dtype(frame["size"])
