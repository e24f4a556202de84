#!/bin/bash
# Runs amqp091-go's own integration suite, from the module cache, against a
# settmq built from this checkout. Arguments go to go test.
#
# Its recovery tests are left out: they take minutes, and need the HTTP API on
# the fixed port 15672.
set -euo pipefail
cd "$(dirname "$0")/../.."

suite=github.com/rabbitmq/amqp091-go
work=$(mktemp -d)
broker=
trap '[ -z "$broker" ] || kill "$broker" || true; wait; rm -rf "$work"' EXIT

go build -o "$work/settmq" ./cmd/settmq
: >"$work/ready"
"$work/settmq" serve --data-dir "$work/data" --amqp-addr 127.0.0.1:0 --http-addr 127.0.0.1:0 >"$work/ready" 2>"$work/log" &
broker=$!
until url=$(grep -o 'amqp://.*' "$work/ready"); do
	kill -0 "$broker" || { cat "$work/log"; exit 1; }
	sleep 0.1
done

go mod download "$suite"
recovery=$(sed -nE 's/^func (Test\w+).*/\1/p' "$(go list -m -f '{{.Dir}}' "$suite")/recovery_test.go" | paste -sd '|')
status=0
AMQP_URL=$url/ go test -v -count=1 -tags integration -skip "^($recovery)\$" "$@" "$suite" >"$work/out" 2>&1 || status=$?
[ "$status" = 0 ] || cat "$work/out"

count() { grep -c -- "^--- $1" "$work/out" || true; }
grep -- '--- SKIP' "$work/out" || true
echo "amqp091-go: $(count PASS) passed, $(count SKIP) skipped, $(count FAIL) failed"

kill "$broker"
wait "$broker" || { cat "$work/log"; status=1; }
broker=
exit "$status"
