# Proves on every change that the shards are sound and that dvc.lock describes them.
#
# With no DVC remote, the runner builds from the sources. With a default remote in .dvc/config it
# needs no sources: it pulls. For a remote that needs a plugin or credentials, set the repository
# variable DVC_PLUGIN (such as dvc-s3) and the secret DVC_CONFIG_LOCAL (a .dvc/config.local).
name: data

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements/build.txt

      - name: Install
        env:
          DVC_PLUGIN: ${{ vars.DVC_PLUGIN }}
          DVC_CONFIG_LOCAL: ${{ secrets.DVC_CONFIG_LOCAL }}
        run: |
          make install
          if [ -n "$DVC_PLUGIN" ]; then .venv/bin/pip install "$DVC_PLUGIN"; fi
          printf '%s\n' "$DVC_CONFIG_LOCAL" > .dvc/config.local

      - name: Build or pull, validate, and fail if dvc.lock is stale
        run: |
          if .venv/bin/dvc config core.remote > /dev/null 2>&1; then
            make check
          else
            make shards validate committed
          fi

      # These run after a failure too, when they are needed most.
      - name: Show the verdict and the findings as the job's summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f data/ci/failure.md ]; then cat data/ci/failure.md
          elif [ -f data/ci/summary.md ]; then cat data/ci/summary.md
          else echo "## Failed before validation. The job's log says why."
          fi >> "$GITHUB_STEP_SUMMARY"

      - name: Write the report, without thumbnails
        if: ${{ !cancelled() }}
        run: make report

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: data-report
          path: data/ci/
