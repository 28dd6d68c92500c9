import gc
import sys

from pipeline.cli.interruption import exiting_on_signals
from pipeline.sweep.worker_process import start_spare


def _looks_like_a_local_sweep(words: list[str]) -> bool:
    """A guess from the bare words, before anything can parse them. A wrong one costs only time."""
    runs_trials = not words or words[0] in ("-m", "tune", "verify") or "=" in words[0]
    return runs_trials and not any(word.startswith(("executor", "gpus")) for word in words)


gc.set_threshold(100_000)  # imports and plans make many objects that stay, and Python would keep searching them
with exiting_on_signals():
    if _looks_like_a_local_sweep(sys.argv[1:]):
        start_spare()
    from pipeline.cli.main import main  # this takes a second

    sys.exit(main(sys.argv[1:]))
