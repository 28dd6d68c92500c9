"""A real MLflow server on loopback: `sync`, run ids, and its UI in a real browser."""

import shutil
from pathlib import Path

import pytest
from support import BRIEF, FORMAT_1, KERNELS, cli, command, free_port, results, start, tracked, wait_for


@pytest.fixture
def served(monkeypatch):
    """A store with a sweep that came from an H100, behind `ui`. Gives the server's address, and the link."""
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")  # on busy cores, a new server is slow to answer
    shutil.copytree(FORMAT_1.path.with_name("2"), "copied")
    assert "sent 3 of 3" in command("sync copied")[1] and "sent 0 of 3" in command("sync copied")[1]
    shutil.rmtree("copied")
    server = start(f"ui latest --port {(port := free_port())}")
    try:
        assert "Starting" in server.stdout.readline()
        yield f"http://127.0.0.1:{port}", server.stdout.readline().removeprefix("Open ").strip()
    finally:
        server.terminate()
        server.communicate()


def see(browser, *texts):
    wait_for(lambda: all(text in browser.find_element("tag name", "body").text for text in texts), 40)


def look_around(browser, link):
    """Open the link, see the trials, compare two, open a trace and a source."""
    names = [f"tiled_gemm fp32 512x512x512 tile={tile}" for tile in (16, 32, 64)]
    browser.get(link)
    see(browser, *names, "time_ms", "3 matching runs", "emulated", "copied")
    browser.save_screenshot("trials.png")
    trial = browser.find_element("link text", names[0]).get_attribute("href")
    for row in (0, 1):
        browser.find_element("css selector", f"[row-index='{row}'] input[type=checkbox]").click()
    see(browser, "Compare")
    browser.execute_script("window.open = url => { location.href = url }")
    browser.find_element("css selector", "[data-testid=runs-compare-button]").click()
    see(browser, "Comparing 2 Runs", names[0], names[1])
    browser.save_screenshot("compare.png")
    browser.get(f"{trial}/system-metrics")
    see(browser, "power_w")
    wait_for(lambda: browser.find_elements("css selector", ".scatterlayer .js-line"), 40)
    browser.save_screenshot("trace.png")
    browser.get(f"{trial}/artifacts/source.cu.txt")
    see(browser, "__global__")


def follow_description(browser, address, sweep):
    """Open a sweep's page, and from there its own trials."""
    browser.get(f"{address}/#/experiments/{sweep.experiment_id}/runs/{sweep.run_id}")
    see(browser, "The trials of this sweep")
    link = browser.find_element("link text", "The trials of this sweep").get_attribute("href")
    browser.get("about:blank")
    browser.get(link)
    see(browser, "2 matching runs", "faulty_gemm", "True")
    browser.get("about:blank")
    return link


@pytest.mark.slow
def test_a_server_is_filled_later_serves_run_ids_and_shows_the_trials(served, request):
    kernels = f"kernel=tiled_gemm,{KERNELS}/faulty_gemm.yaml fault=writes_nothing"
    Path("a.csv").write_text("1,2\n3,4\n")
    done = cli(f"-m {kernels} size=2 inputs.a=a.csv {BRIEF} tracking.uri=http://127.0.0.1:{free_port()}")
    assert "is not up to date: Connection refused. Check" in done.stdout
    assert list(results().status) == ["ok", "wrong"]
    store = f"tracking.uri={served[0]}"
    assert "sent 2 of 2" in command(f"sync sweep {store}")[1] and "sent 0 of 2" in command(f"sync sweep {store}")[1]

    client, (parent, copied), children = tracked(served[0])
    runs = {run.data.params["kernel"]: run for run in children if run.data.metrics["m"] == 2}
    assert len(children) == 5 and runs["faulty_gemm"].info.status == "FAILED"
    assert "c was never written" in runs["faulty_gemm"].data.tags["reason"]
    assert "tiled_gemm tile=16" in parent.data.tags["winners"]
    assert {"results.csv", "report.html"} <= {file.path for file in client.list_artifacts(copied.info.run_id)}

    shutil.rmtree("sweep")
    Path("a.csv").unlink()
    code, text = command(f"replay {runs['tiled_gemm'].info.run_id} {store} out=again")
    assert code == 0, text
    assert "2 same" in command(f"compare {copied.info.run_id} {copied.info.run_id} {store}")[1]
    browser = request.getfixturevalue("browser")
    browser.set_window_size(1920, 1000)
    request.addfinalizer(lambda: browser.set_window_size(1500, 1000))
    look_around(browser, served[1])
    assert follow_description(browser, served[0], parent.info) in command(f"ui {parent.info.run_id} {store}")[1]
