
# What Muster has done in this VM, and the lock that it is changed under.

record=/var/lib/muster
staging=$record/staging
# What is in here ends with the boot, and never reaches a disk.
volatile=/run/muster

owner_name() { echo "${own_uuid:-$own_macs}"; }

record_is_ours() { [ "$(content "$record/owner")" = "$(owner_name)" ]; }

recorded() { [ -e "$record/$1" ] && record_is_ours; }

# note NAME [VALUE] records a fact.
note() { printf '%s\n' "${2:-}" | save "$record/$1"; }

# lock holds descriptor 9 until the script ends. BusyBox's flock cannot time out.
lock() {
	mkdir -p "$volatile"
	exec 9>"$volatile/lock"
	lock_tries=0
	until flock -n 9; do
		lock_tries=$((lock_tries + 1))
		[ "$lock_tries" -lt 300 ] || fail locked 'another operation is at work'
		sleep 0.2
	done
	changing=yes
	if ! record_is_ours; then
		rm -rf "$record"
		mkdir "$record"
		note owner "$(owner_name)"
	fi
}

# From here on, what is under /etc/salt may be the user's and not the template's.
note_begun() { [ -e "$record/begun" ] || note begun; }

# receive FILE writes the rest of stdin there, and checks it against the argument sha256.
receive() {
	if ! cat >"$1" || [ "$(sha256 <"$1")" != "$(argument sha256)" ]; then
		rm -f "$1"
		fail upload-corrupt "it does not have the SHA-256 $(argument sha256)"
	fi
	flush "$1"
}
