
# Work that outlives the SSH session. A job has a folder in the record, where
# "open" lasts until its outcome has been dealt with.

# in_unit NAME COMMAND... starts it outside the session, which logind may end.
in_unit() {
	unit=muster-$1-$(cut -c 1-8 /proc/sys/kernel/random/uuid)
	shift
	systemd-run --quiet --unit "$unit" --property KillMode=process "$@" 9>&- </dev/null >&2
}

# launch JOB runs this same script again, with this request, as "detached".
launch() {
	rm -rf "${record:?}/$1"
	mkdir "$record/$1"
	# shellcheck disable=SC2154 # the command line has read the script into it
	printf %s "$muster" | base64 -d | save "$volatile/$1.sh"
	seconds_up >"$volatile/$1.launched"
	note "$1/open"
	{
		printf '%s\n' "$request"
		# A unit does not get the proxy that a login does.
		for name in http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY; do
			eval "value=\${$name:-}"
			[ -z "$value" ] || printf 'inherit=%s\n' "$(printf %s "$name=$value" | base64 | tr -d '\n')"
		done
		echo
	} | save "$volatile/$1.request"
	if ! in_unit "$1" /bin/sh "$volatile/$1.sh" detached "$1"; then
		rm -f "$volatile/$1.request" "$record/$1/open"
		exit 1
	fi
}

# take_over JOB is how the detached process begins. Whoever takes the request does the work.
take_over() {
	job=$record/$1
	exec 9>"$volatile/lock"
	flock 9
	[ -f "$volatile/$1.request" ] || exit 0
	exec 8>"$volatile/$1.lock"
	flock 8
	read_request <"$volatile/$1.request"
	rm "$volatile/$1.request"
	exec 9>&- </dev/null >"$job/log" 2>&1
	# Without a result, a fault in this script would pass for a restart, and be run again.
	trap 'note_result "$?"' EXIT
	# A shutdown is no result.
	trap 'trap - EXIT; exit 0' TERM
}

# note_result WORD... ends a job. Its first word is an exit code, or an error's.
note_result() {
	[ ! -f "$job/result" ] || return 0
	# What was installed must be on the disk before the word that it is.
	flush_system
	echo "$*" | save "$job/result"
}

# job_state JOB prints none, running, ended or lost. The caller holds the lock.
job_state() {
	if [ ! -e "$record/$1/open" ]; then
		echo none
	elif ! flock -n "$volatile/$1.lock" true; then
		echo running
	elif [ -f "$record/$1/result" ]; then
		echo ended
	elif [ -f "$volatile/$1.request" ] && [ "$(seconds_up)" -lt $(($(cat "$volatile/$1.launched") + 60)) ]; then
		echo running
	else
		echo lost
	fi
}

# reply_running [MEMBERS] ends a poll, which has changed nothing that needs flushing.
reply_running() {
	changing=
	reply "\"state\": \"running\"${1:+, $1}"
}

close_job() { rm -f "$volatile/$1.request" "$record/$1/open"; }

# owes_verdict JOB succeeds for the first run that asks about a failed job, each time
# that it asks: a reply may be lost, and only a later run may start the work again.
owes_verdict() {
	rm -f "$volatile/$1.request"
	[ -e "$record/$1/told" ] || note "$1/told" "$(argument run)"
	[ "$(cat "$record/$1/told")" = "$(argument run)" ]
}

job_log() { log_end "$record/$1/log" 40 | json_lines; }

# as_user_asked COMMAND... runs it in the environment of a root login, with the
# request's variables. They are set last, and stay off every command line.
as_user_asked() (
	tmp_dir=$(argument tmp_dir)
	set -- -- "$@"
	for word in $(list env); do
		decode "$word"
		set -- "$value" "$@"
	done
	for word in $(list inherit); do
		decode "$word"
		set -- "$value" "$@"
	done
	if [ -n "$tmp_dir" ]; then
		mkdir -p "$tmp_dir" || exit
		export TMPDIR="$tmp_dir"
	fi
	export HOME=/root USER=root LOGNAME=root DEBIAN_FRONTEND=noninteractive
	# After an upgrade, needrestart would restart the unit that this job runs in.
	export NEEDRESTART_SUSPEND=1
	unset LC_ALL
	umask 022
	cd "$HOME" 2>/dev/null || cd /
	while [ "$1" != -- ]; do
		export "${1?}"
		shift
	done
	shift
	exec "$@" 8>&-
)
