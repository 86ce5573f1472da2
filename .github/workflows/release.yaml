# Publishes the image and the chart in this repository's own packages, and the command in its release.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  image:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, try and push
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version-$ARCH
          # Docker's default builder cannot attach provenance or an SBOM.
          docker buildx create --use --driver docker-container
          build=(docker buildx build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$image")
          "${build[@]}" --load .
          test "$(docker run --rm "$image" --version)" = "nodegroup-tagger $version"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          "${build[@]}" --provenance=mode=max --sbom=true --push .

  command:
    needs: check
    strategy:
      matrix:
        include:
          # With musl the binary is static, and runs on any Linux.
          - {platform: linux-amd64, target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {platform: linux-arm64, target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {platform: darwin-amd64, target: x86_64-apple-darwin, runner: macos-15-intel}
          - {platform: darwin-arm64, target: aarch64-apple-darwin, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Install the C compiler for musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - name: Build, try and pack
        run: |
          version=${GITHUB_REF_NAME#v}
          rustup target add "$TARGET"
          cargo build --release --locked --package nodegroup-tagger --target "$TARGET"
          cp "target/$TARGET/release/nodegroup-tagger" .
          test "$(./nodegroup-tagger --version)" = "nodegroup-tagger $version"
          tar -czf "nodegroup-tagger-$version-$PLATFORM.tar.gz" nodegroup-tagger LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: command-${{ matrix.platform }}
          path: nodegroup-tagger-*.tar.gz
          if-no-files-found: error

  publish:
    needs: [image, command]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Join the two images, and push the chart that names them
        run: |
          version=${GITHUB_REF_NAME#v}
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version"-{amd64,arm64}
          sed -i "s|^  repository: .*|  repository: $repository|" charts/nodegroup-tagger/values.yaml
          helm=$(python3 tests/sandbox/launch.py tool helm)
          "$helm" package charts/nodegroup-tagger --version "$version" --app-version "$version"
          "$helm" registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          "$helm" push "nodegroup-tagger-$version.tgz" "oci://$repository/charts"
      - uses: actions/download-artifact@v4
        with:
          pattern: command-*
          path: archives
          merge-multiple: true
      - name: Release the command, with checksums
        working-directory: archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
