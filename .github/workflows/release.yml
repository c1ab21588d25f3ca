# A tag such as v1.2.3 builds every platform's addon, runs the tarballs on each platform, and publishes them.
# Started by hand, it does all but publish.
name: release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64, runner: ubuntu-24.04 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 20, package-manager-cache: false }
      - run: npm ci

      - if: startsWith(matrix.platform, 'linux')
        uses: mamba-org/setup-micromamba@v2
      - name: Build for Linux
        if: startsWith(matrix.platform, 'linux')
        run: scripts/release/portable.sh npm run build:native --workspace packages/backend-cpu
      - name: Build for CUDA
        if: matrix.platform == 'linux-x64'
        run: scripts/release/portable.sh npm run build:cuda
      - name: Build for macOS
        if: startsWith(matrix.platform, 'darwin')
        run: npm run build:native --workspace packages/backend-cpu
      - name: Cross-compile for Windows
        if: matrix.platform == 'win32-x64'
        run: |
          sudo apt-get update && sudo apt-get install -y clang-16 lld-16 llvm-16 g++-mingw-w64-x86-64-posix
          npm run build:windows

      - name: Gather the addons
        run: |
          shopt -s nullglob
          for build in packages/backend-*/build; do
            mkdir -p "addons/$build/$PLATFORM"
            cp -r "$build"/*.node "$build/$PLATFORM"/{*.node,license[s]} "addons/$build/$PLATFORM"
          done
      - uses: actions/upload-artifact@v4
        with: { name: 'addons-${{ matrix.platform }}', path: addons, if-no-files-found: error }

  pack:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 20, package-manager-cache: false }
      - uses: actions/download-artifact@v5
        with: { pattern: 'addons-*', merge-multiple: true }
      - run: npm run pack -- --all-platforms
      - name: Check the tarballs, the Linux addons' symbol versions among them
        run: npm ci --prefix test/install && npx vitest run --root test/install contents
      - name: Hash the logits of this checkout
        run: node test/install/programs/hashes.mjs test/fixtures/tiny > build/hashes.txt
      - uses: actions/upload-artifact@v4
        with:
          name: tarballs
          path: |
            build/packages
            build/hashes.txt

  run:
    needs: pack
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with: { path: checkout }
      - uses: actions/setup-node@v5
        with: { node-version: 20, package-manager-cache: false }
      - uses: actions/download-artifact@v5
        with: { name: tarballs }
      - name: Give the same bits from the installed tarballs
        run: |
          echo '{}' > package.json
          npm install ./packages/tokenstep-{core,models,backend-cpu,"backend-cpu-$PLATFORM"}-[0-9]*.tgz
          cp checkout/test/install/programs/hashes.mjs .
          node hashes.mjs checkout/test/fixtures/tiny | diff - hashes.txt

  publish:
    if: github.event_name == 'push'
    needs: run
    runs-on: ubuntu-24.04
    environment: npm
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
      # Trusted publishing needs npm 11.5.1 or later, which this Node has.
      - uses: actions/setup-node@v5
        with: { node-version: 24, package-manager-cache: false }
      - uses: actions/download-artifact@v5
        with: { name: tarballs, path: build }
      - name: Check that the tag is the packages' version
        run: ls "build/packages/tokenstep-core-${GITHUB_REF_NAME#v}.tgz"
      - name: Publish as a trusted publisher, with provenance
        run: node scripts/release/publish.mjs --provenance
