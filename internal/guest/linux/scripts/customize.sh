
# hosts_for OLD NEW FILE prints a hosts file with the new name in place of the old one.
hosts_for() {
	content "$3" | awk -v old="${1%%.*}" -v new="$2" '
		BEGIN { short = new; sub(/\..*/, "", short); names = (short == new) ? new : new " " short }
		$1 == "127.0.1.1" { if (!done) print $1 "\t" names; done = 1; next }
		/^[ \t]*#/ || old == "localhost" { print; next }
		{
			for (i = 2; i <= NF; i++) if ($i == old || index($i, old ".") == 1) $i = short substr($i, length(old) + 1)
			for (i = 2; i <= NF; i++) if ($i == new) done = 1
			print
		}
		END { if (!done) print "127.0.1.1\t" names }'
}

# Proxmox has cloud-init write /etc/hosts anew at each boot, with the VM's name, from a
# template that the file's own header names.
rename_in_hosts_template() {
	template=$(content /etc/hosts | sed -n 's|^#.*\(/etc/cloud/templates/hosts\.[a-z]*\.tmpl\).*|\1|p' | head -n 1)
	[ -f "$template" ] || return 0
	lines=$(hosts_for "$1" "$2" "$template")
	printf '%s\n' "$lines" >"$template"
}

# Files are written in place, to keep their mode and label. The kernel's name comes
# last, as it is what tells a repeat that all is done.
set_host_name() {
	old=$(uname -n)
	[ "$old" != "$1" ] && [ "${old%%.*}" != "$1" ] || return 0
	hosts=$(hosts_for "$old" "$1" /etc/hosts)
	complaint=$({
		umask 022 && rename_in_hosts_template "$old" "$1" &&
			printf '%s\n' "$hosts" >/etc/hosts && printf '%s\n' "$1" >/etc/hostname &&
			printf %s "$1" >/proc/sys/kernel/hostname
	} 2>&1) || fail rename-failed "$complaint"
}

set_time_zone() {
	[ -f "/usr/share/zoneinfo/$1" ] || fail time-zone-unknown "there is no /usr/share/zoneinfo/$1"
	case $(readlink /etc/localtime) in */zoneinfo/"$1") return 0 ;; esac
	[ ! -f /etc/timezone ] || printf '%s\n' "$1" >/etc/timezone
	ln -sf "/usr/share/zoneinfo/$1" /etc/localtime
}

begin
lock
zone=$(argument time_zone)
[ -z "$zone" ] || set_time_zone "$zone"
name=$(argument computer_name)
[ -z "$name" ] || set_host_name "$name"
reply
