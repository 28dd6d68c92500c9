"""Results for notebooks."""

import os
from pathlib import Path

import pandas as pd

from pipeline.results.folder import SweepFolder
from pipeline.results.record import METRICS, tabulate

_COUNTS = ("samples", "warmups", "registers", "spill_bytes", "shared_bytes")


def load_frame(path: str | os.PathLike[str]) -> pd.DataFrame:
    folder = Path(path).expanduser()
    results = SweepFolder(folder.parent if folder.is_file() else folder).load().results
    header, rows = tabulate(results)
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    for name in dict.fromkeys(name for result in results for name in result.sizes):
        column = pd.Series([result.sizes.get(name) for result in results], dtype=object)
        frame[f"size_{name}" if name in header else name] = column
    frame["started"] = pd.to_datetime([result.started for result in results], unit="s", utc=True)
    kinds = dict.fromkeys(METRICS, "float64") | dict.fromkeys(_COUNTS, "Int64") | {"status": "category"}
    return frame.convert_dtypes().astype(kinds)
