# Copy to .github/workflows/nightly.yml. It needs a self-hosted runner with a GPU and the CUDA toolkit.
name: Nightly kernels
on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly-kernels
jobs:
  sweep:
    runs-on: [self-hosted, linux]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          clean: false # outputs/ holds the earlier nights
      - run: echo /usr/local/cuda/bin >>"$GITHUB_PATH"
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -e '.[cuda]'
      - run: examples/nightly/nightly.sh
      - if: ${{ !cancelled() }}
        run: .venv/bin/python -m pipeline report latest experiment=nightly --format markdown >>"$GITHUB_STEP_SUMMARY"
