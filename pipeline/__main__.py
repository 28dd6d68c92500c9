import gc
import signal
import sys

for interruption in (signal.SIGINT, signal.SIGTERM):  # before the imports, which take a second
    signal.signal(interruption, lambda number, _: sys.exit(128 + number))
gc.set_threshold(100_000)  # imports and plans make many objects that stay, and Python would keep searching them

from pipeline.cli.main import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
