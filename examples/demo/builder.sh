# Stands in for a model in the demo, and shows all that a `command` provider has to do:
# change files in the working directory, and print an answer. The prompt is on stdin.

# add LIBRARY TEST
add() {
    printf '%s\n' "$1" >"lib/$AGB_TICKET.sh"
    printf '%s\n' "$2" >"test/$AGB_TICKET.sh"
    echo "Wrote lib/$AGB_TICKET.sh and its test."
}

# With a number of seconds as its argument, it takes that long, for somebody who watches.
if [ -n "$1" ]; then
    echo "Thinking about $AGB_TICKET..." >&2
    sleep "$1"
fi

if [ "$AGB_ROLE" = review ]; then
    echo '{"findings": []}'
    exit
fi

case $AGB_TICKET/$AGB_ROUND in
tax/1) # Forgets to round, which the gate catches.
    add 'tax() { echo $(($1 * 8 / 100)); }' 'expect 16 tax 199' ;;
tax/*)
    add 'tax() { echo $((($1 * 8 + 50) / 100)); }' 'expect 16 tax 199' ;;
discount/*)
    add 'discount() { echo $(($1 * (100 - $2) / 100)); }' 'expect 900 discount 1000 10' ;;
total/*)
    add 'total() { net=$(discount "$1" "$2"); money $((net + $(tax "$net"))); }' \
        'expect 9.72 total 1000 10' ;;
*)
    echo "TICKET-BLOCKED: the project has no rates.csv" ;;
esac
