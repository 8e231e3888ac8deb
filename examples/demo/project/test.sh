status=0

# expect OUTPUT COMMAND...
expect() {
    wanted=$1
    shift
    got=$("$@")
    if [ "$got" = "$wanted" ]; then
        echo "ok: $*"
    else
        echo "FAILED: $* printed $got, not $wanted"
        status=1
    fi
}

for file in lib/*.sh test/*.sh; do
    . "./$file"
done
exit $status
