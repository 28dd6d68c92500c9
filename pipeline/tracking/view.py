"""The list of one sweep's trials in MLflow's UI. It is a saved view, which a link opens."""

import json
import re
from collections.abc import Sequence

from pipeline.tracking.backend import PARENT, Backend, Run
from pipeline.tracking.content import AGAINST, CURRENT, ORDER, SWEEP_NAME, ratio_key

_NAME, _CREATED = "attributes.`Run Name`", "runDateAndNestInfo"
_MOST_RATIOS = 6  # a view must fit in one tag
_LETTER_PX = 7
# Older releases of the UI fail on a view that leaves out any of their own defaults.
_DEFAULTS: dict[str, object] = {
    "runsExpanded": {},
    "runsPinned": [],
    "runsHidden": [],
    "runsVisibilityMap": {},
    "runsHiddenMode": "FIRST_10_RUNS",
    "groupBy": None,
    "groupsExpanded": {},
}


def link(parent: Run) -> str:
    """The view's address, relative to the server's."""
    return f"#/experiments/{parent.experiment}/runs?workflowType=machine_learning&viewStateShareKey={parent.id}"


def listing_tags(parent: Run) -> dict[str, str]:
    """The tags that put a trial in its sweep's list."""
    return {SWEEP_NAME: parent.name, CURRENT: "true"}


def save(backend: Backend, parent: Run, trials: Sequence[Run]) -> None:
    """Saves a view that lists these trials."""
    listed = listing_tags(parent)
    unlisted = [run for run in trials if not listed.items() <= run.tags.items()]
    backend.tag(unlisted, {**listed, "superseded": None})
    widths = _columns(parent, trials)
    longest = max((len(run.name) for run in trials), default=0)
    # Any order but the date unfolds child runs. Trials that an earlier release sent have no place of their own.
    order = f"tags.`{ORDER}`" if all(ORDER in run.tags for run in trials) else "metrics.`time_ms`"
    state = {
        **_DEFAULTS,
        "searchFilter": _search(parent),
        "orderByKey": order,
        "orderByAsc": True,
        "selectedColumns": list(widths),
        "columnOrder": ["0", _NAME, _CREATED, *widths],
        # The date cannot be hidden, but it can be cut down to its icon, which shows whether the trial failed.
        "columnWidths": {_NAME: min(80 + _LETTER_PX * longest, 520), _CREATED: 42, **widths},
    }
    backend.tag_experiment(parent.experiment, f"mlflow.sharedViewState.{parent.id}", json.dumps(state))


def _search(parent: Run) -> str:
    """The page shows the start of the filter above the list, so the sweep's name leads where it needs no escaping."""
    named = [(SWEEP_NAME, parent.name)] if re.fullmatch(r"[\w.+-]+", parent.name, re.ASCII) else []
    terms = [*named, (PARENT, parent.id), (CURRENT, "true")]
    return " and ".join(f"tags.`{name}` = '{value}'" for name, value in terms)


def _columns(parent: Run, trials: Sequence[Run]) -> dict[str, int]:
    """Each column's width in pixels. Few fit on a screen, so the time, the ratio and any cause for doubt lead."""
    in_order = sorted(trials, key=lambda run: run.tags.get(ORDER, ""))
    ratios = list(dict.fromkeys(ratio_key(run.tags[AGAINST]) for run in in_order if AGAINST in run.tags))
    columns = {"metrics.`time_ms`": 90}
    for name in ratios[:_MOST_RATIOS] or ["vs_baseline"]:
        columns[f"metrics.`{name}`"] = 36 + _LETTER_PX * min(len(name), 30)
    columns |= {"tags.`flags`": 160, "tags.`emulated`": 85, "tags.`status`": 100}
    columns[f"tags.`{SWEEP_NAME}`"] = 50 + _LETTER_PX * min(max(len(parent.name), len(SWEEP_NAME)), 30)
    return columns | {"metrics.`tflops`": 90, "metrics.`gbps`": 90, "tags.`reason`": 500}
