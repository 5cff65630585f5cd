# The same image as `make dist` packs with no engine. It is cross-compiled, which is far quicker than emulation.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG BUILDARCH TARGETARCH
RUN if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      apt-get update && apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH" && \
      rustup target add "$(echo "$TARGETARCH" | sed 's/amd64/x86_64/; s/arm64/aarch64/')-unknown-linux-gnu"; \
    fi
WORKDIR /src
COPY . .
RUN --mount=type=cache,id=registry-$TARGETARCH,target=/usr/local/cargo/registry \
    --mount=type=cache,id=target-$TARGETARCH,target=/src/target \
    scripts/rootfs.sh "$TARGETARCH" dist /rootfs

FROM scratch
LABEL org.opencontainers.image.title="inforce" \
      org.opencontainers.image.description="Shows which policy is in force in a namespace" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="0.2.0"
COPY --from=build /rootfs/ /
USER 65532:65532
EXPOSE 8080 8443
ENTRYPOINT ["/inforce"]
CMD ["run", "--metrics-addr=:8080"]
