# See docs/install.md for how to run it and log in.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /settmq ./cmd/settmq && mkdir /data

FROM scratch
COPY --from=build /settmq /usr/bin/settmq
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /data /var/lib/settmq
USER 65532:65532
ENV SETTMQ_DATA_DIR=/var/lib/settmq SETTMQ_AMQP_ADDR=:5672 SETTMQ_HTTP_ADDR=:15672
# "settmq check" needs a temporary directory. The image has no /tmp, and its root may be read-only.
ENV TMPDIR=/dev/shm
VOLUME /var/lib/settmq
EXPOSE 5672 15672
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["/usr/bin/settmq", "health"]
ENTRYPOINT ["/usr/bin/settmq"]
CMD ["serve"]
