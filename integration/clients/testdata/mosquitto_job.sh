#!/bin/bash
# mosquitto's tools, in each version of MQTT. Kept sessions make the order of the steps certain.
set -euo pipefail
at=(-h "${MQTT_ADDR%:*}" -p "${MQTT_ADDR##*:}")

expect() {
	[ "$2" = "$3" ] || { printf '%s: got "%s", want "%s"\n' "$1" "$2" "$3"; exit 1; }
}

for version in 31 311 5; do
	name=$JOB_NAME$version
	pub() { mosquitto_pub "${at[@]}" -V "$version" "$@"; }
	sub() { mosquitto_sub "${at[@]}" -V "$version" -W 100 "$@"; }

	sub -i "$name" -c -q 2 -t "$name/+/data" -E
	for qos in 1 2; do
		pub -q $qos -t "$name/10.0.0.$qos/data" -m "with $qos"
	done
	expect "a kept session" "$(sub -i "$name" -c -q 2 -t "$name/+/data" -C 2 -F '%t %q %p' | sort)" \
		"$name/10.0.0.1/data 1 with 1"$'\n'"$name/10.0.0.2/data 2 with 2"

	sub -i "$name" -t "$name" -E
	sub -i "$name" -c -q 1 -t "\$share/workers/$name/jobs" -E
	seq 200 | pub -q 1 -t "$name/jobs" -l
	expect "a shared subscription" "$(sub -i "$name" -c -q 1 -t "$name/none" -C 200 | tr '\n' ' ')" "$(seq 200 | tr '\n' ' ')"
	sub -i "$name" -t "$name" -E

	pub -q 1 -r -t "$name/state/door" -m open
	expect "a retained message" "$(sub -t "$name/state/#" -C 1 -F '%r %p')" "1 open"
	pub -q 1 -r -t "$name/state/door" -n
done

pub -q 1 -r -t "$name/ask" -m '?' -D publish response-topic "$name/answer" -D publish content-type text/plain -D publish user-property k v
expect "properties" "$(sub -t "$name/ask" -C 1 -F '%R %C %P')" "$name/answer text/plain k:v"
pub -q 1 -r -t "$name/ask" -n
echo ok
