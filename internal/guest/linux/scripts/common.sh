# shellcheck shell=sh
# The request and the reply. The caller joins this, lib/*.sh and one operation.
set -eu
umask 077
LC_ALL=C
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
export LC_ALL PATH
cd /

newline='
'
tab=$(printf '\t')

# A request that was cut off before its empty line must not be acted on.
read_request() {
	request=
	while IFS= read -r request_line; do
		[ -n "$request_line" ] || return 0
		request="$request $request_line"
	done
	echo 'the request is incomplete' >&2
	exit 1
}

# list NAME prints one word for each value, for decode.
list() {
	for list_entry in $request; do
		case $list_entry in "$1="*) printf ':%s\n' "${list_entry#*=}" ;; esac
	done
}

print_decoded() { printf %s "${1#:}" | base64 -d; }

# decode WORD sets value, with any line breaks at its end.
decode() {
	value=$(print_decoded "$1" && echo .)
	value=${value%.}
}

# argument NAME prints a single value, or each value of a list on a line.
argument() {
	for argument_word in $(list "$1"); do
		print_decoded "$argument_word"
		echo
	done
}

escape() { tr -d '\000-\010\013-\037' | sed -e 's/[\\"]/\\&/g' -e "s/$tab/\\\\t/g"; }

# json TEXT prints a string.
json() {
	case $1 in
	*[!A-Za-z0-9\ ./:_-]*) printf '"%s"' "$(printf '%s\n' "$1" | escape | sed '$!s/$/\\n/' | tr -d '\n')" ;;
	*) printf '"%s"' "$1" ;;
	esac
}

# json_lines prints the lines of stdin that are not empty as an array.
json_lines() { printf '[%s]' "$(escape | sed -e '/^$/d' -e 's/.*/"&"/' | sed '$!s/$/,/')"; }

# json_if COMMAND... prints whether it succeeds.
json_if() { if "$@"; then printf true; else printf false; fi; }

send() { printf '\nMUSTER-BEGIN %s MUSTER-END\n' "$(printf %s "$1" | base64 | tr -d '\n')"; }

# changing is set once a script may have changed the guest.
changing=

# reply_with OBJECT ends the script with a result. The caller goes on from what it is
# told, so a power cut must not take that back.
reply_with() {
	[ -z "$changing" ] || flush_system
	send "{\"result\": $1}"
	exit 0
}

# reply [MEMBERS] does the same, given what is between the braces.
reply() { reply_with "{${1:-}}"; }

# fail CODE MESSAGE [NUMBER] ends the script with an error. It is not for subshells.
fail() {
	send "{\"error\": {\"code\": \"$1\", \"message\": $(json "$2"), \"number\": ${3:-0}}}"
	exit 1
}

has() { command -v "$1" >/dev/null 2>&1; }

# content FILE prints it, or nothing if there is none.
content() { if [ -f "$1" ]; then cat "$1"; fi; }

# log_end FILE LINES keeps a reply small, whatever the log holds.
log_end() { if [ -f "$1" ]; then tail -c 32768 "$1" | tail -n "$2" | cut -c 1-2000; fi; }

sha256() { sha256sum | cut -c 1-64; }

# flush FILE puts it on the disk. An old sync ignores the name and flushes everything.
flush() { sync "$1" 2>/dev/null || sync; }

# flush_system puts on the disk all that is written to the system's own file systems.
# That includes what cloud-init has written, such as the host keys and the login's key.
flush_system() { sync -f /etc /usr /opt /var/lib 2>/dev/null || sync; }

# save FILE writes stdin there, whole or not at all, even if the power fails.
save() {
	cat >"$1.muster-new"
	flush "$1.muster-new"
	mv -f "$1.muster-new" "$1"
	flush "${1%/*}/"
}

make_public_folder() { (umask 022 && mkdir -p "$1"); }
