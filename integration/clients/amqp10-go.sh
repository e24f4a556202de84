#!/bin/bash
# Runs the own integration suites of Azure's go-amqp and of RabbitMQ's Go client for
# AMQP 1.0, and prints their scores.
#
# The broker is a settmq built from this checkout. To score another, which has to be a
# throwaway one on loopback with the user guest, set AMQP_URL and MANAGEMENT_URL, and
# AMQPS_PORT if it has the certificates in the second suite's .ci/certs:
#
#   scripts/with-rabbitmq integration/clients/amqp10-go.sh
#
# Name go-amqp or rabbitmq to run only that suite.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
broker=
trap '[ -z "$broker" ] || kill "$broker" || true; wait; rm -rf "$work"' EXIT

copy() {
	go -C integration/external mod download "$1"
	cp -R "$(go -C integration/external list -m -f '{{.Dir}}' "$1")" "$work/$2"
	chmod -R u+w "$work/$2"
}
copy github.com/Azure/go-amqp go-amqp
copy github.com/rabbitmq/rabbitmq-amqp-go-client rabbitmq

# port prints that of the first URL with the given scheme.
port() { sed -nE "s|.*\\b$1://[^ ]*:([0-9]+).*|\\1|p" | head -1; }

if [ -z "${AMQP_URL:-}" ]; then
	certs=$work/rabbitmq/.ci/certs
	go build -o "$work/settmq" ./cmd/settmq
	: >"$work/ready"
	# One test of RabbitMQ's client wants "rabbit" in the node's name.
	"$work/settmq" serve --cluster-name rabbit@localhost --data-dir "$work/data" --amqp-addr 127.0.0.1:0 --amqps-addr 127.0.0.1:0 --http-addr 127.0.0.1:0 \
		--tls-cert "$certs/server_localhost_certificate.pem" --tls-key "$certs/server_localhost_key.pem" \
		--tls-client-ca "$certs/ca_certificate.pem" >"$work/ready" 2>"$work/log" &
	broker=$!
	until grep -q 'http://' "$work/ready"; do
		kill -0 "$broker" || { cat "$work/log"; exit 1; }
		sleep 0.1
	done
	amqp=$(port amqp <"$work/ready") amqps=$(port amqps <"$work/ready") http=$(port http <"$work/ready")
else
	amqp=$(port amqp <<<"$AMQP_URL") amqps=${AMQPS_PORT:-0} http=$(port http <<<"$MANAGEMENT_URL")
fi
status=0

# Each test runs on its own, so that one which hangs costs no others.
score_go_amqp() {
	local test passed=0 failed=0
	go -C "$work/go-amqp" test -c -o "$work/suite" .
	for test in $(sed -nE 's/^func (Test\w+).*/\1/p' "$work/go-amqp/integration_test.go"); do
		if AMQP_BROKER_ADDR=amqp://guest:guest@127.0.0.1:$amqp "$work/suite" -test.timeout 40s -test.run "^$test\$" >"$work/out" 2>&1; then
			passed=$((passed + 1))
		else
			failed=$((failed + 1)) status=1
			echo "$test failed:"
			uniq "$work/out" | sed -n 1,8p
		fi
	done
	echo "go-amqp: $passed passed, $failed failed"
}

put() { curl -fsS -u guest:guest -X PUT -H 'content-type: application/json' -d "$2" "http://127.0.0.1:$http/api/$1"; }

score_rabbitmq() {
	local all='{"configure":".*","write":".*","read":".*"}' certificate='O=client,CN=localhost' grant
	put vhosts/tls '{}'
	put vhosts/vhost_user_1 '{}'
	put users/user_1 '{"password":"user_1","tags":""}'
	put "users/$certificate" '{"password_hash":"","tags":""}'
	for grant in vhost_user_1/user_1 tls/guest "tls/$certificate" "%2F/$certificate"; do put "permissions/$grant" "$all"; done

	# The suite has fixed ports, and host names that are meant not to exist. Those become
	# port 0, where nothing can listen.
	find "$work/rabbitmq/pkg" \( -name '*_test.go' -o -name '*_utils.go' -o -name amqp_environment.go \) ! -name uri_test.go ! -name 'amqp_utils*' -exec sed -i -E \
		-e 's#(amqps?://)(localhost:1234|nohost:555|nono|wrong_host:5672|does_not_exist:5671)#\1127.0.0.1:0#g' \
		-e "s#(amqp://([a-z_0-9]+:[a-z_0-9]+@)?)(localhost(:5672)?)?([\"/])#\\1127.0.0.1:$amqp\\5#g" \
		-e "s#localhost:5671#127.0.0.1:$amqps#; s#15672#$http#; s#http://localhost#http://127.0.0.1#" {} +

	# The tests of OAuth 2 need a broker that trusts their key.
	go -C "$work/rabbitmq" test -count=1 -v ./pkg/rabbitmqamqp -ginkgo.no-color -ginkgo.timeout 5m -ginkgo.skip OAuth2 >"$work/out" 2>&1 ||
		{ status=1; grep -E -A8 '\[(FAILED|PANICKED)\] |^panic|^--- FAIL' "$work/out" || cat "$work/out"; }
	echo "rabbitmq-amqp-go-client: $(grep -oE '[0-9]+ Passed.*' "$work/out")"
}

[ $# -gt 0 ] || set -- go-amqp rabbitmq
for suite in "$@"; do "score_${suite/-/_}"; done
exit "$status"
