# For linux/amd64 and linux/arm64, from either. It cross-compiles, so it needs no emulator.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-trixie
# glibc and CA roots, with no shell. Keep both on one Debian release, so that this glibc is the one linked against.
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot
# The binary does not say which crates it has, so an SBOM takes them from Cargo.lock.
ARG BUILDKIT_SBOM_SCAN_CONTEXT=true

# The workspace with every source file emptied. It changes only when a dependency does.
FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS outline
WORKDIR /src
COPY . .
RUN find . -type f ! -name Cargo.toml ! -name Cargo.lock ! -name lib.rs ! -name main.rs -delete \
    && find . -type d -empty -delete \
    && find . -name lib.rs -exec truncate --size 0 {} + \
    && for main in $(find . -name main.rs); do echo 'fn main() {}' > "$main"; done

FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS build
ARG BUILDARCH
ARG TARGETARCH
RUN case "$TARGETARCH" in \
        amd64) target=x86_64-unknown-linux-gnu ;; \
        arm64) target=aarch64-unknown-linux-gnu ;; \
        *) echo "cannot build for '$TARGETARCH': give --platform linux/amd64 or linux/arm64" >&2; exit 1 ;; \
    esac \
    && if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
        apt-get update && apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi \
    && rustup target add "$target" \
    && printf '[build]\ntarget = "%s"\n' "$target" > "$CARGO_HOME/config.toml"
ENV CC_x86_64_unknown_linux_gnu=x86_64-linux-gnu-gcc \
    CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc \
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
WORKDIR /src
COPY --from=outline /src .
RUN cargo build --release --locked --package nodegroup-tagger
COPY . .
# The real sources are older than the emptied ones, and cargo goes by time.
RUN find crates -name '*.rs' -exec touch {} + && cargo build --release --locked --package nodegroup-tagger

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title=nodegroup-tagger org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /src/target/*-linux-gnu/release/nodegroup-tagger /usr/local/bin/nodegroup-tagger
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/nodegroup-tagger"]
CMD ["run"]
