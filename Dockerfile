# See docs/install.md for how to run it and log in.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags '-s -w' -o /settmq ./cmd/settmq

# Scripts that are written for RabbitMQ's image count on bash and the GNU tools.
FROM docker.io/library/debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /settmq /usr/bin/settmq
COPY packaging/image/docker-entrypoint.sh /usr/local/bin/
# The user has the number that it has in RabbitMQ's image, for the sake of mounted keys.
RUN groupadd --system --gid 999 rabbitmq && \
	useradd --system --uid 999 --gid rabbitmq --home-dir /var/lib/rabbitmq rabbitmq && \
	install -d -o rabbitmq -g rabbitmq -m 1777 /var/lib/rabbitmq /var/log/rabbitmq /etc/rabbitmq /etc/rabbitmq/conf.d && \
	install -d -o 65532 -g 65532 /var/lib/settmq && \
	echo '[rabbitmq_management,rabbitmq_prometheus].' >/etc/rabbitmq/enabled_plugins && \
	chown rabbitmq:rabbitmq /etc/rabbitmq/enabled_plugins && \
	ln -s docker-entrypoint.sh /usr/local/bin/rabbitmq-server && \
	install -d /opt/rabbitmq/sbin && ln -s /usr/local/bin/rabbitmq-server /opt/rabbitmq/sbin/ && \
	for name in rabbitmqctl rabbitmq-diagnostics rabbitmq-plugins rabbitmq-queues rabbitmq-upgrade; do \
		ln -s /usr/bin/settmq /usr/local/bin/$name && ln -s /usr/bin/settmq /opt/rabbitmq/sbin/$name || exit; \
	done
# The entry point chooses the data directory while the variable has this very spelling.
# The control socket is in /dev/shm, since the root may be read-only, and a volume may not hold a socket.
ENV SETTMQ_DATA_DIR=/var/lib/settmq/. SETTMQ_RABBITMQ_DIR=/etc/rabbitmq SETTMQ_CONTROL_DIR=/dev/shm \
	TMPDIR=/dev/shm HOME=/var/lib/rabbitmq LANG=C.UTF-8
VOLUME /var/lib/rabbitmq /var/lib/settmq
EXPOSE 5671 5672 15671 15672 15692
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["/usr/bin/settmq", "health"]
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["rabbitmq-server"]
