# Publishes the image and the chart in this repository's own packages.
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
          docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$image" .
          test "$(docker run --rm "$image" --version)" = "nodegroup-tagger $version"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: read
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
