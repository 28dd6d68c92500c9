"""Rewrites the tables and charts of docs/kernels.md from docs/results/: python -m benchmarks.publish"""

import re
import statistics
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
_RAGGED = "4097x4095x4099"
_COLOURS = (
    "#0072b2",
    "#56b4e9",
    "#d55e00",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#000000",
)  # safe for colour-blind readers


def _trials(experiment: str) -> pd.DataFrame:
    rows = pd.read_csv(DOCS / "results" / f"{experiment}.csv")
    is_peer, problem = rows.kernel == rows.baseline, ["baseline", "dtype", "size", "layout", "inputs"]
    if rows.energy_j.notna().any():
        peers = rows[is_peer & rows.energy_j.notna()].set_index(problem).energy_j
        rows = rows.join(peers.rename("baseline_j"), on=problem)
    return rows[~is_peer]


def _markdown(table: pd.DataFrame) -> str:
    lines = [list(table.columns), ["---"] * len(table.columns), *table.fillna("").to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _grid(rows: pd.DataFrame, down: pd.Series, across: pd.Series, values: pd.Series) -> pd.DataFrame:
    """Keeps the order of the run."""
    cells = pd.DataFrame({"size": down, "across": across, "value": values}, index=rows.index)
    return cells.pivot(index="size", columns="across", values="value").loc[down.unique(), across.unique()]


def _listing(rows: pd.DataFrame) -> str:
    table = rows[["kernel", "dtype", "size"]].assign(
        inputs=rows.inputs.str.extract(r"a=(\S+)")[0],
        ms=rows.time_ms.map("{:.3f}".format),
        **{"TFLOP/s or TOP/s": rows.tflops.map("{:.1f}".format)},
        peer=rows.baseline,
        ratio=rows.vs_baseline.map("{:#.3g}".format),
    )
    if "baseline_j" in rows:
        joules = rows.energy_j.map("{:.2f}".format) + " / " + rows.baseline_j.map("{:.2f}".format)
        table["joules / the peer's"] = joules.where(rows.energy_j.notna())
    return _markdown(table)


def _small_problems(rows: pd.DataFrame) -> str:
    table = rows[["ran", "dtype", "size"]].assign(
        **{"µs": (rows.time_ms * 1e3).map("{:.1f}".format)},
        peer=rows.baseline,
        ratio=rows.vs_baseline.map("{:.2f}".format),
    )
    return _markdown(table)


def _mean_and_worst(label: str, ratios: pd.Series) -> str:
    return f"- {label}: geometric mean {statistics.geometric_mean(ratios):.3f}, worst {ratios.min():.3f}."


def _against_cublas(rows: pd.DataFrame) -> str:
    cells = rows.vs_baseline.map("{:.2f}".format) + " (" + rows.tflops.map("{:.0f}".format) + ")"
    lines = [_markdown(_grid(rows, rows["size"], rows["dtype"] + " " + rows.layout, cells).reset_index()), ""]
    for types in (["bf16", "fp16"], ["tf32", "int8", "fp8"]):
        ratios = rows[rows["dtype"].isin(types) & (rows["size"] != _RAGGED)].vs_baseline
        lines.append(_mean_and_worst(f"{', '.join(types)}, on round shapes", ratios))
    return "\n".join(lines)


def _softmaxes(rows: pd.DataFrame) -> str:
    cells = rows.vs_baseline.map("{:.3f}".format) + " (" + rows.gbps.map("{:.0f}".format) + ")"
    table = _grid(rows, rows["size"] + " " + rows["dtype"], rows.kernel, cells)
    return _markdown(table[sorted(table.columns, key=lambda name: name == "torch_softmax")].reset_index())


def _model_layers(rows: pd.DataFrame) -> str:
    parts = rows["size"].str.partition("x")
    table = _grid(rows, rows["dtype"] + " " + parts[2], "M = " + parts[0], rows.vs_baseline.map("{:.2f}".format))
    lines = [_markdown(table.rename_axis("N x K").reset_index()), ""]
    for dtype, ratios in rows.groupby("dtype").vs_baseline:
        lines.append(_mean_and_worst(str(dtype), ratios))
    return "\n".join(lines)


def _random_layers(rows: pd.DataFrame) -> str:
    worst = rows.sort_values("vs_baseline").iloc[0]
    behind = f"{(rows.vs_baseline < 1).sum()} of the {len(rows)} are behind cuBLAS, and {worst['size']} most."
    return f"{_mean_and_worst(worst['dtype'], rows.vs_baseline)} {behind}"


_TABLES: dict[str, Callable[[pd.DataFrame], str]] = {
    "gemm_ladder": _listing,
    "gemm_vs_cublas": _against_cublas,
    "model_layers": _model_layers,
    "random_layers": _random_layers,
    "wide_gemm": _listing,
    "small_problems": _small_problems,
    "softmax_roofline": _softmaxes,
}


def with_tables(page: str) -> str:
    def fill(block: re.Match[str]) -> str:
        name, rows = block[1], _trials(block[1])
        command = f"python -m pipeline experiment={name}" + " timing=quick" * (set(rows.timing) == {"quick"})
        source = f"`{command}` on an {rows.device.iloc[0]} ([data](results/{name}.csv)):"
        return f"<!-- {name} -->\n{source}\n\n{_TABLES[name](rows)}\n<!-- end -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", fill, page, flags=re.DOTALL)


def _chart(name: str, rows: pd.DataFrame, down: pd.Series, across: pd.Series, peer: str) -> None:
    ratios = _grid(rows, down, across, rows.vs_baseline)
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for index, (label, colour, marker) in enumerate(zip(ratios.columns, _COLOURS, "os^vDPX", strict=False)):
        offset = (index - (len(ratios.columns) - 1) / 2) * 0.07
        axes.scatter(
            [place + offset for place in range(len(ratios))], ratios[label], c=colour, marker=marker, label=label
        )
    axes.axhline(1, color="grey", linewidth=1, zorder=0)
    axes.set_xticks(range(len(ratios)), list(ratios.index), rotation=30, ha="right")
    axes.set(ylabel=f"speed relative to {peer}", title=rows.device.iloc[0])
    figure.legend(loc="outside right upper")
    figure.savefig(DOCS / f"{name}.png", dpi=100, metadata={"Software": None})


def main() -> None:
    page = DOCS / "kernels.md"
    page.write_text(with_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
    rows = _trials("gemm_vs_cublas").query("size != @_RAGGED")
    _chart("gemm_vs_cublas", rows, rows["size"], rows["dtype"] + " " + rows.layout, "cuBLAS")
    rows = _trials("wide_gemm").query("baseline == 'cublas_gemm'")
    _chart("wide_gemm", rows, rows["dtype"] + " " + rows["size"], rows.kernel, "cuBLAS")
    rows = _trials("softmax_roofline")
    _chart("softmax_roofline", rows, rows["size"] + " " + rows["dtype"], rows.kernel, "a device copy")


if __name__ == "__main__":
    main()
