"""python -m benchmarks.gallery [cuda or cpu] [KIND ...]"""

import sys

from benchmarks.gallery.tally import KINDS, main

main(sys.argv[1] if sys.argv[1:] else "cuda", sys.argv[2:] or KINDS)
