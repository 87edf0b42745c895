FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/osb-proxy /usr/local/bin/
COPY --from=build --chown=65532:65532 /data /data
ENV PATH=/usr/local/bin OSB_PROXY_LISTEN=:8080 OSB_PROXY_METRICS_LISTEN=:8081
USER 65532:65532
# The default data folder is ./data.
WORKDIR /
EXPOSE 8080 8081
ENTRYPOINT ["osb-proxy"]
CMD ["serve"]
