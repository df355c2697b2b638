
begin
decode "$(list path)"
path=$value
if [ -d "$path" ] || [ "${path%/}" != "$path" ]; then path=${path%/}/$(argument name); fi
receipt=files/$(printf %s "$path" | sha256).$(argument sha256)

# The lock is not held while the file arrives, which may take long.
lock
[ ! -e "$record/$receipt" ] || reply
note_begun
exec 9>&-
[ ! -d "$path" ] || fail file-refused "$path is a folder"
part=$({ make_public_folder "${path%/*}/" && mktemp "${path%/*}/.muster.XXXXXX"; } 2>&1) || fail file-refused "$part"
trap 'rm -f "$part"' EXIT
receive "$part"

lock
if [ ! -e "$record/$receipt" ]; then
	chmod "$(argument mode)" "$part"
	complaint=$(mv -f "$part" "$path" 2>&1) || fail file-refused "$complaint"
	flush "${path%/*}/"
	mkdir -p "$record/files"
	note "$receipt"
fi
reply
