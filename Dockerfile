FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
      go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /masu ./cmd/masu \
    && mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /masu /usr/bin/masu
COPY --from=build --chown=65532:65532 /empty /var/lib/masu
COPY --chown=65532:65532 packaging/masu.yaml /etc/masu/masu.yaml
USER 65532:65532
ENV PATH=/usr/bin \
    MASU_CONFIG=/etc/masu/masu.yaml \
    MASU_LISTEN=0.0.0.0:8787 \
    MASU_ADMIN_LISTEN=0.0.0.0:8788 \
    MASU_STORE=/var/lib/masu \
    MASU_TIMEZONE=UTC
VOLUME /var/lib/masu
EXPOSE 8787 8788
ENTRYPOINT ["masu"]
CMD ["serve"]
