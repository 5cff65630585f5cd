FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin inforce && cp target/release/inforce /inforce

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /inforce /inforce
USER 65532:65532
EXPOSE 8080 8443
ENTRYPOINT ["/inforce"]
CMD ["run", "--metrics-addr=:8080"]
