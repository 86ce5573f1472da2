# Nothing here names an architecture, so it builds for amd64 and arm64 alike.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# glibc and CA roots, with no shell.
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

# The workspace with every source file emptied. It changes only when a dependency does.
FROM ${BUILD_IMAGE} AS outline
WORKDIR /src
COPY . .
RUN find . -type f ! -name Cargo.toml ! -name Cargo.lock ! -name lib.rs ! -name main.rs -delete \
    && find . -type d -empty -delete \
    && find . -name lib.rs -exec truncate --size 0 {} + \
    && for main in $(find . -name main.rs); do echo 'fn main() {}' > "$main"; done

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY --from=outline /src .
RUN cargo build --release --locked --package nodegroup-tagger
COPY . .
# The real sources are older than the emptied ones, and cargo goes by time.
RUN find crates -name '*.rs' -exec touch {} + && cargo build --release --locked --package nodegroup-tagger

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title=nodegroup-tagger org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /src/target/release/nodegroup-tagger /usr/local/bin/nodegroup-tagger
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/nodegroup-tagger"]
CMD ["run"]
