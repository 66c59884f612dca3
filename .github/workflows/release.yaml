# CONTRIBUTING.md names the variables and secrets that this needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  programs:
    strategy:
      matrix:
        include:
          - { platform: linux-amd64, runner: ubuntu-latest, target: x86_64-unknown-linux-gnu }
          - { platform: linux-arm64, runner: ubuntu-latest, target: aarch64-unknown-linux-gnu }
          - { platform: darwin-amd64, runner: macos-latest, target: x86_64-apple-darwin }
          - { platform: darwin-arm64, runner: macos-latest, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - if: matrix.platform == 'linux-arm64'
        run: sudo apt-get update -q && sudo apt-get install -qy gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
      - run: packaging/build-programs ${{ matrix.platform }}
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.platform }}
          path: target/programs/${{ matrix.platform }}

  publish:
    needs: [test, programs]
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
      CHART_REPOSITORY: ${{ vars.CHART_REPOSITORY }}
      DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          path: target/programs
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: packaging/build-release "$GITHUB_REF_NAME"
      - name: Log in to the registries
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          skopeo login "${IMAGE_REPOSITORY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${CHART_REPOSITORY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - run: packaging/publish "$GITHUB_REF_NAME"
        env:
          GH_TOKEN: ${{ github.token }}
