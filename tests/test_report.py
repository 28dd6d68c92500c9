"""The report in a real browser, its Markdown, and `load_results`."""

import itertools
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import FORMAT_1, command, result, stored_sweep

from pipeline import load_results

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\">|[a](b)"


def grid(sizes, tiles):
    for size, tile_m, tile_n in itertools.product(sizes, tiles, tiles):
        time = size / 1000 * (1 + abs(tile_m - 2) + abs(tile_n - 3))
        problem = {
            "size": f"{size}x8x8",
            "sizes": {"m": size, "n": 8, "k": 8},
            "problem": str(size),
            "bound": "compute",
        }
        metrics = {"roofline": 0.01 / time, "energy_j": time / 3, "registers": 30 + tile_m, "occupancy": 0.5}
        params = {"tile_m": tile_m, "tile_n": tile_n}
        yield result("k", time, ratio=size / time / 500, baseline="peer", params=params, metrics=metrics, **problem)


def texts(browser, selector):
    return [element.get_attribute("textContent").strip() for element in browser.find_elements("css selector", selector)]


def test_the_report_leads_with_the_winner_draws_all_it_has_and_sorts(browser):
    hostile = [result(HOSTILE, 1, params={"x": HOSTILE}), result(HOSTILE, 1, status="compile_error", reason=HOSTILE)]
    stored_sweep("outputs/before", grid([100], [2]), started=1e9, environment={"git_commit": "abcdef0123"})
    folder = stored_sweep("outputs/now", [*grid([100, 200], [1, 2, 3]), *hostile], missing=["unborn"], command=HOSTILE)
    (folder.trial(folder.manifest().trials[-2]) / "compile.log").write_text(HOSTILE)
    trace = "time_s,phase,power_w,sm_clock_mhz\n0,warm-up,100,1900\n1,kernel,600,\n2,done,90,1900\n"
    (folder.trial(folder.manifest().trials[5]) / "nvml.csv").write_text(trace)
    assert command("report")[0] == 0

    browser.get((folder.path / "report.html").resolve().as_uri())
    drawn = [
        "Rates",
        "Parameters",
        "Roofline",
        "Time against energy",
        "Time against error",
        "Power and clocks",
        "History",
    ]
    assert texts(browser, "h2") == ["Winners", *drawn, "Trials", "Failures and skips"]
    assert texts(browser, "#winners td")[1:3] == ["k tile_m=2 tile_n=3", "2.000x peer"]
    assert all(
        chart.find_elements("css selector", ".trace, .hm")
        for chart in browser.find_elements("css selector", "body > .charts .chart")
    )
    assert any("abcdef0" in text for text in texts(browser, ".xtick")) and "kernel" in texts(browser, ".legendtext")
    assert texts(browser, "pre") == [HOSTILE] and "unborn" in texts(browser, "#failures td")
    assert (
        browser.title == "kernels"
        and not browser.find_elements("css selector", "img")
        and not browser.get_log("browser")
    )
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0

    column = texts(browser, "#trials th").index("time ms") + 1
    for descending in (False, True):
        browser.find_element("css selector", f"#trials th:nth-child({column})").click()
        times = [float(text) for text in texts(browser, f"#trials td:nth-child({column})") if text]
        assert len(times) == 19 and times == sorted(times, reverse=descending)


@pytest.mark.slow
def test_ten_thousand_trials_stay_small_and_can_be_filtered(browser):
    folder = stored_sweep("sweep", grid(range(100, 200), range(10)))
    assert command("report sweep")[0] == 0 and (folder.path / "report.html").stat().st_size < 20e6
    browser.get((folder.path / "report.html").resolve().as_uri())
    assert texts(browser, "#trials .count") == ["50 of 10000"]
    browser.find_element("css selector", "#trials input").send_keys("177x8x8 tile_m=4")
    assert texts(browser, "#trials .count") == ["10 of 10"] and not browser.get_log("browser")


def test_markdown_covers_several_sweeps_and_keeps_text_inert():
    stored_sweep("one", grid([100], [2, 3]))
    stored_sweep("two", [result("bad", 1, status="wrong", reason=HOSTILE, size="9")])
    code, text = command("report one two --format markdown")
    assert code == 0 and "| k tile_m=2 tile_n=3 | 2.000x peer |" in text and r"\<img" in text and r"\|\[a\]" in text
    assert command("report one two")[0] == 0 and Path("report.html").exists()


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
