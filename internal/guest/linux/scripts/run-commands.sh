
# next_command sets index, command and receipt for the first that has yet to succeed.
next_command() {
	index=0
	for command in $(list command); do
		index=$((index + 1))
		receipt=commands/$stage.$index.$(printf %s "$command" | sha256)
		[ -e "$record/$receipt" ] || return 0
	done
	return 1
}

# Each is run from a file, so that its text is on no command line. Such commands
# are mostly written for the login shell, which is mostly bash.
run_all() {
	if has bash; then shell=bash; else shell='sh'; fi
	mkdir -p "$record/commands"
	while next_command; do
		note "$stage/index" "$index"
		print_decoded "$command" >"$volatile/$stage.command"
		status=0
		as_user_asked "$shell" "$volatile/$stage.command" || status=$?
		rm -f "$volatile/$stage.command"
		[ "$status" = 0 ] || exit "$status"
		# What the command did must be on the disk before the receipt for it.
		flush_system
		note "$receipt"
	done
}

if [ "${1:-}" = detached ]; then
	stage=$2
	take_over "$stage"
	run_all
	exit 0
fi

begin
stage=$(argument stage)
case $stage in preflight_cmds | inline_script) ;; *) fail script-failed "there is no stage $stage" ;; esac
lock
state=$(job_state "$stage")
[ "$state" != running ] || reply_running
status=$(content "$record/$stage/result")
reached=$(content "$record/$stage/index")
if ! next_command; then
	close_job "$stage"
	reply '"state": "done"'
fi

if [ "$state" = ended ] && [ "$status" != 0 ] && owes_verdict "$stage"; then
	reply "\"state\": \"failed\", \"index\": ${reached:-$index}, \"exit_code\": $status, \"log\": $(job_log "$stage")"
elif [ "$state" = lost ] && [ "$reached" = "$index" ] && owes_verdict "$stage"; then
	reply "\"state\": \"lost\", \"index\": $index, \"log\": $(job_log "$stage")"
fi
close_job "$stage"
note_begun
if [ "$stage" = preflight_cmds ] && ! is_installed; then hold_minion; fi
launch "$stage"
reply '"state": "running"'
