#!/bin/sh
# Runs the nightly sweep in the current folder, and compares it with the night before. Keys given here go to the sweep.
# Exits 3 on a regression, 1 if a trial failed, 2 with no GPU, and 75 if the last run is still going.
set -u
python=${PYTHON:-.venv/bin/python}
mkdir -p outputs
exec 9>outputs/.nightly.lock
flock --nonblock 9 || { echo "the last nightly run has not ended" >&2; exit 75; }

tonight=outputs/nightly_$(date +%Y-%m-%d_%H-%M-%S)
"$python" -m pipeline experiment=nightly "out=$tonight" "$@"
swept=$?
[ "$swept" -le 1 ] && [ -f "$tonight/results.csv" ] || exit "$swept"

# The base moves on only after a night with no regression, so the alarm repeats until the cause is mended or accepted.
base=outputs/.nightly-base
if [ -e "$base" ]; then
  "$python" -m pipeline compare "$base" "$tonight" --confirm || exit
fi
[ "$swept" -eq 0 ] || exit "$swept"
ln -sfn "${tonight#outputs/}" "$base"
