# Tests the crate and builds the command, the wheel and the Node package on each usual platform. It publishes nothing,
# but its files can be published as they are: see docs/platforms.md.
name: build

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest images, since a program needs a C library at least as new as the one that it was built with.
          - { platform: linux-x64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: macos-x64, runner: macos-15-intel }
          - { platform: macos-arm64, runner: macos-15 }
          - { platform: windows-x64, runner: windows-2022 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal

      - name: Test the crate
        run: cargo test --locked

      - name: Build the command
        run: cargo install --locked --path . --target-dir target --root dist

      - name: Build the Node package
        working-directory: bindings/node
        run: npm ci --ignore-scripts && node build.mjs && node release.mjs ../../dist

      - name: Try the Node package
        run: |
          mkdir "$RUNNER_TEMP/app" && cp dist/*.tgz "$RUNNER_TEMP/app" && cd "$RUNNER_TEMP/app"
          npm init --yes && npm install --offline ./*.tgz
          node --eval 'require("chatledger").open("history").then((store) => store.conversation("c").user("Hello"))'
          npx chatledger --store history show c

      # These two are the same for every platform, so one job gives them.
      - name: Leave out the main Node package
        if: matrix.platform != 'linux-x64'
        run: rm dist/chatledger-[0-9]*.tgz
      - name: Build the source distribution
        if: matrix.platform == 'linux-x64'
        run: pipx run build --sdist --outdir dist bindings/python

      # One wheel serves every Python from 3.10 on. On Linux it is built in a manylinux container, which has no Rust.
      - name: Build and try the wheel
        run: pipx run cibuildwheel bindings/python --output-dir dist
        env:
          CIBW_BUILD: cp310-*
          CIBW_SKIP: "*musllinux*"
          CIBW_ARCHS: native
          CIBW_BEFORE_ALL_LINUX: curl -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain 1.95
          CIBW_ENVIRONMENT_LINUX: PATH=$HOME/.cargo/bin:$PATH CARGO_TARGET_DIR=/tmp/target
          CIBW_ENVIRONMENT_MACOS: MACOSX_DEPLOYMENT_TARGET=11.0
          CIBW_TEST_COMMAND: >-
            python -c "import chatledger; chatledger.open('history').conversation('c').user('Hello')"
            && chatledger --store history show c

      - uses: actions/upload-artifact@v4
        with:
          name: chatledger-${{ matrix.platform }}
          path: |
            dist/bin/*
            dist/*.tgz
            dist/*.whl
            dist/*.tar.gz
          if-no-files-found: error
