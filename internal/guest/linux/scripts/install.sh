
package_lock_is_held() {
	while read -r _ lock_kind _ _ holder _; do
		[ "$lock_kind" = POSIX ] || continue
		case $(ls -l "/proc/$holder/fd" 2>/dev/null) in
		*/var/lib/dpkg/lock* | */var/lib/apt/lists/lock* | */var/cache/apt/archives/lock* | */.rpm.lock*) return 0 ;;
		esac
	done </proc/locks
	for pid_file in /run/yum.pid /run/zypp.pid /var/lib/dnf/rpmdb_lock.pid; do
		holder=$(content "$pid_file")
		if [ -n "$holder" ] && [ -d "/proc/$holder" ]; then return 0; fi
	done
	return 1
}

await_package_lock() {
	while package_lock_is_held; do
		: >"$job/waiting"
		sleep 1
	done
	rm -f "$job/waiting"
}

# The URL goes on stdin, as its query may be a token.
download() {
	fetched=$staging/download
	if has curl; then
		http_status=$(printf 'url = "%s"\n' "$1" | as_user_asked curl --config - --silent --show-error --fail --location --globoff \
			--connect-timeout 30 --max-time 900 --output "$fetched" --write-out '%{http_code}') && return 0
	else
		said=$(printf '%s\n' "$1" | as_user_asked wget -nv --tries 1 --timeout 60 -O "$fetched" -i - 2>&1) && return 0
		http_status=$(printf '%s\n' "$said" | sed -n 's/.*ERROR \([0-9]\{3\}\).*/\1/p' | tail -n 1)
		printf '%s\n' "$said" | sed 's/?.*//'
	fi
	case $http_status in [1-9][0-9][0-9]) ;; *) http_status=0 ;; esac
	note_result download-failed "$http_status"
	exit 0
}

fetch_script() {
	download "$1"
	digest=$(sha256 <"$fetched")
	if [ "$digest" != "$(argument file)" ]; then
		rm -f "$fetched"
		note_result hash-mismatch "$digest"
		exit 0
	fi
	mv -f "$fetched" "$staging/$digest"
}

# The interpreter is started by name, as /var may be mounted noexec.
run_script() {
	script=$staging/$(argument file)
	set -f
	# shellcheck disable=SC2046 # the first line is an interpreter and its options
	set -- $(head -n 1 "$script" | tr -d '\r' | sed -n 's/^#!//p')
	set +f
	[ $# -gt 0 ] || set -- /bin/sh
	set -- "$@" "$script"
	for word in $(list arg); do
		decode "$word"
		set -- "$@" "$value"
	done
	as_user_asked "$@"
}

# Package managers know a file by its suffix.
install_packages() {
	set --
	for digest in $(argument file); do
		ln -f "$staging/$digest" "$staging/$digest.$kind" || return
		set -- "$@" "$staging/$digest.$kind"
	done
	if [ "$kind" = deb ]; then
		as_user_asked apt-get install -q -y --no-remove --no-install-recommends -o Dpkg::Use-Pty=0 \
			-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
	elif has dnf; then
		as_user_asked dnf install -y --setopt '*.skip_if_unavailable=True' "$@"
	elif has zypper; then
		as_user_asked zypper --non-interactive install --allow-unsigned-rpm "$@"
	else
		as_user_asked rpm -U --replacepkgs "$@"
	fi
}

run_installer() {
	await_package_lock
	# A restart in the middle of dpkg's work leaves this, and apt then refuses all else.
	if [ -n "$(ls /var/lib/dpkg/updates 2>/dev/null)" ]; then
		as_user_asked dpkg --force-confdef --force-confold --configure -a || true
	fi
	if [ "$kind" = script ]; then
		# salt-bootstrap fails on a disabled unit, and enables none that was there before.
		enable_service && run_script
	else
		install_packages
	fi
}

# A minion that the package starts finds a key, and so makes none.
prepare_for_package() {
	hold_minion
	disable_service
	folder=$(key_folder)
	if has_pair "$folder"; then
		copy_pair "$folder" "$staging/previous"
	elif has_pair "$staging/key"; then
		copy_pair "$staging/key" "$folder"
	fi
}

install_detached() {
	kind=$(argument kind)
	url=$(argument url)
	[ -z "$url" ] || fetch_script "$url"
	# A working minion stays up until there is something to install, and it can be.
	await_package_lock
	prepare_for_package
	# Another program may still take the lock between two of the script's own steps.
	echo 'DPkg::Lock::Timeout "600";' >"$job/apt.conf"
	export APT_CONFIG="$job/apt.conf" ZYPP_LOCK_TIMEOUT=600
	for _ in 1 2 3; do
		status=0
		run_installer || status=$?
		if [ "$status" = 0 ] || ! log_end "$job/log" 20 | grep -q 'Could not get lock'; then break; fi
	done
	systemctl daemon-reload
	disable_service
	note_result "$status"
}

# Tells how a run ended, unless it succeeded or an earlier caller was told.
close_run() {
	read -r outcome detail <<END
$(content "$record/install/result")
END
	if [ "$outcome" = 0 ] && is_installed; then
		note installed "$(cat "$record/install-source")"
		close_job install
		return
	fi
	case $outcome in
	'' | download-failed | hash-mismatch) ;;
	*) if owes_verdict install; then reply "\"state\": \"failed\", \"exit_code\": $outcome, \"log\": $(job_log install)"; fi ;;
	esac
	# The same run may try these again.
	close_job install
	case $outcome in
	'') reply "\"state\": \"lost\", \"log\": $(job_log install)" ;;
	download-failed) fail download-failed "$(log_end "$record/install/log" 3)" "$detail" ;;
	hash-mismatch) fail hash-mismatch "it has $detail" ;;
	esac
}

require_tools() {
	case $kind in
	deb) has apt-get || fail unsupported 'it has no apt-get to install a .deb with' ;;
	rpm) has rpm || fail unsupported 'it has no rpm to install an .rpm with' ;;
	esac
	[ -z "$(list url)" ] || has curl || has wget || fail unsupported 'it has neither curl nor wget to fetch the script with'
}

missing_files() {
	[ -z "$(list url)" ] || return 0
	for digest in $(argument file); do [ -f "$staging/$digest" ] || echo "$digest"; done
}

if [ "${1:-}" = detached ]; then
	take_over install
	install_detached
	exit 0
fi

begin
lock
kind=$(argument kind)
source=$(argument source)
case $(job_state install) in
running) reply_running "\"waiting\": $(json_if test -e "$record/install/waiting")" ;;
ended | lost) close_run ;;
esac
[ "$kind" != none ] || require_installed
if [ "$kind" = none ] || { [ "$(content "$record/installed")" = "$source" ] && is_installed; }; then
	note_begun
	reply "\"state\": \"done\", \"salt\": $(installed_json)"
fi

require_tools
mkdir -p "$staging"
missing=$(missing_files)
[ -z "$missing" ] || reply "\"state\": \"missing\", \"missing\": $(echo "$missing" | json_lines)"
note_begun
rm -f "$record/installed" "$record/configured"
note install-source "$source"
launch install
reply '"state": "running"'
