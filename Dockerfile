ARG GO_IMAGE=docker.io/library/golang:1.27
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=unknown
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X github.com/anomalyd/anomalyd/internal/cli.version=$VERSION" -o /image/anomalyd ./cmd/anomalyd \
 && mkdir -p /image/data /image/tmp /image/etc/ssl/certs \
 && chown 65532:65532 /image/data && chmod 1777 /image/tmp \
 && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
# The embedded store's folder is made here. Mount a volume to keep it.
WORKDIR /data
EXPOSE 7460 7461
ENTRYPOINT ["/anomalyd"]
CMD ["serve", "--grpc-listen=:7460", "--http-listen=:7461"]
