import gc
import sys

gc.set_threshold(100_000)  # imports and plans make many objects that stay, and Python would keep searching them

from pipeline.cli.main import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
