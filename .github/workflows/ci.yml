name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    name: Debian ${{ matrix.debian }} on ${{ matrix.machine }}
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        debian: [12, 13]
        machine: [ubuntu-latest]
        include:
          - { debian: 13, machine: ubuntu-24.04-arm }
    container:
      image: debian:${{ matrix.debian }}
      # Reaps the processes that tests leave to it.
      options: --init
    env:
      CCACHE_DIR: /cache/ccache
      CCACHE_MAXSIZE: 1G
      # Lint remembers there what has passed clang-tidy.
      XDG_CACHE_HOME: /cache
      # A trained model that cannot be downloaded fails its test, not skips it.
      INFERRY_REQUIRE_MODELS: 1
    steps:
      # Without git the checkout is a plain download, and lint lists files with git.
      - name: Install git
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends ca-certificates git
          git config --system --add safe.directory "$GITHUB_WORKSPACE"

      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # For the JavaScript linter.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none

      # A cache never changes, so each run starts from the newest and saves its own.
      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: |
            /cache/ccache
            /cache/huggingface/hub
            /cache/inferry/clang-tidy
          key: debian-${{ matrix.debian }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: debian-${{ matrix.debian }}-${{ runner.arch }}-

      - run: .ci/run

      # Also after a failure, so that the fix does not compile everything again.
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        with:
          path: |
            /cache/ccache
            /cache/huggingface/hub
            /cache/inferry/clang-tidy
          key: ${{ steps.cache.outputs.cache-primary-key }}
