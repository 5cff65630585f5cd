# A tag such as v0.2.0 becomes a signed release. See docs/releasing.md.
name: release
on:
  push:
    tags: ["v*"]
permissions: {}
jobs:
  release:
    runs-on: ubuntu-22.04 # Its glibc is the oldest that the CLI then runs on.
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
      id-token: write # For keyless signatures.
    env:
      REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
      DOWNLOADS: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
      ARCHES: amd64 arm64
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - name: Check the tag and the settings
      run: |
        : "${REPOSITORY:?set the repository variable IMAGE_REPOSITORY}"
        grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml || { echo "The tag is not Cargo.toml's version" && exit 1; }
    - name: Install the compilers
      run: |
        rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu && rustup default 1.95
        sudo apt-get update && sudo apt-get install --yes --no-install-recommends crossbuild-essential-arm64
    - run: make dist
    - uses: sigstore/cosign-installer@v4.0.0
    - name: Push and sign the image, and sign the checksums
      env:
        PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
      run: |
        docker login --username "$USERNAME" --password-stdin "${REPOSITORY%%/*}" <<<"$PASSWORD"
        version=${GITHUB_REF_NAME#v}
        skopeo copy --all --preserve-digests --digestfile "$RUNNER_TEMP/digest" \
          "oci-archive:dist/inforce_${version}_image.tar" "docker://$REPOSITORY:$version"
        image=$REPOSITORY@$(cat "$RUNNER_TEMP/digest")
        cosign sign --yes "$image"
        cosign attest --yes --type cyclonedx --predicate "dist/inforce_$version.cdx.json" "$image"
        cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
    - name: Publish
      env:
        GH_TOKEN: ${{ github.token }}
      run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
