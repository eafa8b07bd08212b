# Runs .ci/run in Debian 12. This file has never run on GitHub.
#
# The public test files are not in the repository. The variable QUERN_TEST_DATA_URL may name a .tar.gz of their folder's
# contents. Without it the tests that read them are skipped, so the job checks less than .ci/run does by default.
name: CI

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
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      options: --init --shm-size=2g
    defaults:
      run:
        shell: bash
    steps:
      - name: Install what the checkout needs
        run: |
          apt-get update
          apt-get install -y --no-install-recommends bzip2 ca-certificates curl git procps
          git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - uses: actions/checkout@v4

      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - name: Install nvcc
        run: |
          micromamba create -y -p /opt/cuda --override-channels -c conda-forge \
            cuda-version=13.0 cuda-nvcc-impl cuda-cudart-dev libcublas-dev
          micromamba clean -ay

      - name: Fetch the public test files
        env:
          URL: ${{ vars.QUERN_TEST_DATA_URL }}
        run: |
          if [[ -n $URL ]]; then
            mkdir /opt/test-data
            curl -fsSL "$URL" | tar -xz -C /opt/test-data
            echo QUERN_TEST_DATA=/opt/test-data >>"$GITHUB_ENV"
          else
            echo "::warning::QUERN_TEST_DATA_URL is not set, so tests are skipped, and a skip does not fail this job."
            echo QUERN_NO_SKIPS=0 >>"$GITHUB_ENV"
          fi

      - run: bash .ci/run
