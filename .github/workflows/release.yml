name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # Each is built on its own system, which has the libraries to link with, and is tried there.
  command:
    strategy:
      matrix:
        include:
          - {system: macos-aarch64, runner: macos-15}
          - {system: macos-x86_64, runner: macos-15-intel}
          - {system: windows-x86_64, runner: windows-2025, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    env:
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
      - run: cargo build --locked --release --bin nodeboot
      - run: target/release/nodeboot validate examples/eks/search.yaml
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: target/release/nodeboot${{ matrix.suffix }}
          if-no-files-found: error

  release:
    needs: command
    runs-on: ubuntu-24.04
    container: debian:12
    permissions:
      contents: write
    steps:
      - run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates curl gcc gh git libc6-dev python3-venv
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: target/commands
      - name: Make the files
        run: |
          git config --global --add safe.directory "$PWD"
          packaging/release \
            --command macos-aarch64=target/commands/macos-aarch64/nodeboot \
            --command macos-x86_64=target/commands/macos-x86_64/nodeboot \
            --command windows-x86_64=target/commands/windows-x86_64/nodeboot.exe
      - name: Check that the tag is the version's
        run: test -e "target/release-files/nodeboot-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - name: Publish them
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md target/release-files/*
