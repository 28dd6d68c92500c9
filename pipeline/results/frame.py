"""Results for notebooks."""

import pandas as pd

from pipeline.results.folder import Sweep
from pipeline.results.record import METRICS, tabulate

_COUNTS = ("samples", "warmups", "registers", "spill_bytes", "shared_bytes")


def as_frame(sweep: Sweep) -> pd.DataFrame:
    results = sweep.results
    header, rows = tabulate(results)
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    for name in dict.fromkeys(name for result in results for name in result.sizes):
        column = pd.Series([result.sizes.get(name) for result in results], dtype=object)
        frame[f"size_{name}" if name in header else name] = column
    frame["started"] = pd.to_datetime([result.started for result in results], unit="s", utc=True)
    kinds = dict.fromkeys(METRICS, "float64") | dict.fromkeys(_COUNTS, "Int64") | {"status": "category"}
    frame = frame.convert_dtypes().astype(kinds)
    frame.attrs["folder"] = str(sweep.folder.path.absolute())
    return frame
