
busy='' setup_error=''

read_cloud_init() {
	has cloud-init || return 0
	# cloud-init's own command takes seconds of a small VM's processor, so its files come first.
	if grep -qs '"errors": \[\]' /run/cloud-init/result.json; then return 0; fi
	if [ -e /run/cloud-init/enabled ] && [ ! -e /run/cloud-init/result.json ] && [ "$busy" = 'the boot' ]; then
		busy=cloud-init
		return 0
	fi
	# The exit code tells of errors, which are in the text too.
	report=$(timeout 60 cloud-init status --long 2>&1) || true
	case $report in
	*'status: running'*) busy=cloud-init ;;
	*'status: error'*) setup_error=$report ;;
	esac
	# An error in an early stage shows while the later ones still run.
	if [ -e /run/cloud-init/enabled ] && [ ! -e /run/cloud-init/result.json ]; then
		case $report/$system_state in
		*'status: done'* | *'status: disabled'*) ;;
		*/initializing | */starting) busy=cloud-init setup_error='' ;;
		esac
	fi
}

read_busy() {
	system_state=$(systemctl is-system-running 2>/dev/null) || true
	case $system_state in
	# One unit that never finishes starting must not hold up the machine for ever.
	initializing | starting) [ "$(seconds_up)" -gt 300 ] || busy='the boot' ;;
	esac
	read_cloud_init
	if [ -e "$volatile/restarting" ] || [ "$system_state" = stopping ]; then busy='a restart'; fi
}

ordered_macs() {
	echo "$first_mac"
	for mac in $own_macs; do [ "$mac" = "$first_mac" ] || echo "$mac"; done
}

# A bridge, bond or VLAN over the first NIC has its MAC, and may hold its addresses.
addresses() {
	wanted=$(ordered_macs | sed '/^$/d' | head -n 1)
	for nic in /sys/class/net/*; do
		[ "$(content "$nic/address" 2>/dev/null)" != "$wanted" ] || ip -o address show dev "${nic##*/}"
	done | awk '$3 ~ /^inet/ && $4 !~ /^(fe80:|169\.254\.)/ { sub("/.*", "", $4); print $4 }'
}

begin anyone
read_busy
read_service
host=$(uname -n)
case $host in *.*) domain=${host#*.} ;; *) domain= ;; esac
reasons=
if [ -e /run/reboot-required ] && ! recorded begun; then reasons='"packages"'; fi

reply "\"identity\": {\"uuid\": $(json "$own_uuid"), \"macs\": $(ordered_macs | json_lines)},
\"boot_id\": \"$boot_id\", \"busy\": \"$busy\", \"setup_error\": $(json "$setup_error"), \"reboot_reasons\": [$reasons],
\"computer_name\": $(json "${host%%.*}"), \"domain\": $(json "$domain"),
\"time_zone\": $(json "$(readlink /etc/localtime | sed 's|.*zoneinfo/||')"), \"addresses\": $(addresses | json_lines),
\"salt\": $(installed_json), \"install_begun\": $(json_if recorded install), \"install_done\": $(json_if recorded installed)"
