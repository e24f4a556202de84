#!/bin/bash
# The image's entry point, which is also its rabbitmq-server. It takes a command of settmq,
# such as "serve" or "check", or any other program.
set -euo pipefail

ours=/var/lib/settmq theirs=/var/lib/rabbitmq

# mounts prints where the user has mounted something, if a pattern matches that path. The volume that
# the runtime makes for each VOLUME does not count, and is known by its name of 64 hex digits.
mounts() {
	local source target
	while read -r _ _ _ source target _; do
		if [[ $target =~ ^$1$ && ! $source =~ /[0-9a-f]{64}(/_data)?$ ]]; then
			echo "$target"
		fi
	done </proc/self/mountinfo
}

fail() {
	echo "settmq: $1; set SETTMQ_DATA_DIR to the directory to use" >&2
	exit 1
}

# wanted_dir prints where RabbitMQ's data would have been kept, on a volume of the user's if there is one.
wanted_dir() {
	local base=${RABBITMQ_MNESIA_BASE:-$theirs/mnesia} nodes
	mapfile -t nodes < <(mounts "${base%/}/[^/]+@[^/@]+" | grep -v -e -plugins-expand$ -e -feature_flags$ | sort -u)
	if [[ ${RABBITMQ_MNESIA_DIR:-} ]]; then
		echo "$RABBITMQ_MNESIA_DIR/settmq"
	elif [[ ${#nodes[@]} -gt 1 ]]; then
		fail "the directories of several nodes are mounted in $base"
	else
		echo "${nodes[0]:-$base}/settmq"
	fi
}

# data_dir prints where the data is already, or else where the user would have it kept.
data_dir() {
	local dir
	dir=$(wanted_dir) || exit
	if [[ -e $ours/MANIFEST && -e $dir/MANIFEST ]]; then
		fail "both $ours and $dir hold data"
	elif [[ -e $ours/MANIFEST ]]; then
		dir=$ours
	elif [[ -e $dir/MANIFEST || $dir != "$theirs"/* || $(mounts "$theirs(/mnesia(/[^/]+)?)?") ]]; then
		:
	elif [[ $(mounts $ours) ]]; then
		dir=$ours
	elif [[ $(mounts '/bitnami(/rabbitmq(/mnesia)?)?') ]]; then
		fail "the volume in /bitnami is laid out for another image than RabbitMQ's own, and would not get the data"
	fi
	echo "$dir"
}

# run starts settmq, and never as root. It runs as the owner of the data directory, so that
# no start changes the owner of a volume that has been in use.
run() {
	if [[ ${SETTMQ_DATA_DIR:-$ours/.} == "$ours/." ]]; then
		SETTMQ_DATA_DIR=$(data_dir)
		export SETTMQ_DATA_DIR
	fi
	[[ $EUID == 0 ]] || exec settmq "$@"

	local dir=$SETTMQ_DATA_DIR owner
	if [[ ! -e $dir ]]; then
		# The user has to get through the directories above, which a runtime may have made for root.
		mkdir -p "$dir"
		[[ $dir != "$theirs"/* ]] || chown rabbitmq "$theirs" "$(dirname "$dir")" || true
	fi
	owner=$(stat -L -c %u:%g "$dir")
	if [[ $owner == 0:* ]]; then
		owner=$(id -u rabbitmq):$(id -g rabbitmq)
		# Some shared file systems refuse this, and let everybody write.
		chown -RH "$owner" "$dir" || true
	fi
	# The groups that the runtime was told to add stay, and root's goes.
	local groups
	groups=$(id -G | tr ' ' '\n' | sed "s/^0$/${owner#*:}/" | paste -sd,)
	exec setpriv --reuid "${owner%:*}" --regid "${owner#*:}" --groups "$groups" settmq "$@"
}

server() {
	local detached=
	while [[ $# -gt 0 && $1 != --* ]]; do
		if [[ $1 == -detached ]]; then
			detached=yes
		else
			echo "settmq: the argument $1 of rabbitmq-server has no meaning here" >&2
		fi
		shift
	done
	if [[ $detached ]]; then
		run serve "$@" </dev/null >>/var/log/rabbitmq/settmq.log 2>&1 &
	else
		run serve "$@"
	fi
}

if [[ ${0##*/} == rabbitmq-server ]]; then
	server "$@"
elif [[ ${1:-rabbitmq-server} == rabbitmq-server ]]; then
	server "${@:2}"
elif [[ $1 == settmq ]]; then
	run "${@:2}"
elif [[ $1 == -* ]] || settmq help "$1" >/dev/null 2>&1; then
	run "$@"
else
	exec "$@"
fi
