#!/bin/sh
# Installs the clients that the tests here and in examples drive, from Debian and
# npm. It needs root only if a Debian package is missing.
set -eu
cd "$(dirname "$0")/testdata"

missing=
for package in python3-celery python3-pika python3-qpid-proton python3-stomp mosquitto-clients ruby-bunny php-cli php-amqplib librabbitmq-client-java libslf4j-java; do
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
command -v javac >/dev/null || missing="$missing default-jdk-headless"
command -v npm >/dev/null || missing="$missing npm"

if [ -n "$missing" ]; then
	apt-get update -qq
	# shellcheck disable=SC2086 # one word for each package
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 $missing
fi

for dir in . ../../../examples/node; do
	(cd "$dir" && { npm ls --silent >/dev/null || npm ci --no-audit --no-fund; })
done
