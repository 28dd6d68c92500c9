import gc
import sys

from pipeline.cli.interruption import exiting_on_signals

gc.set_threshold(100_000)  # imports and plans make many objects that stay, and Python would keep searching them
with exiting_on_signals():
    from pipeline.cli.main import main  # this takes a second

    sys.exit(main(sys.argv[1:]))
