#!/bin/sh
# Prints the summary of the node whose report is at $REPORT, once it has a verdict. Fails unless the node has come up.
end=$(($(date +%s) + 900))
while [ "$(date +%s)" -lt "$end" ]; do
    summary=$("$NODEBOOT" status "$REPORT" 2>&1)
    status=$?
    case $summary in
    # It goes on trying, and a new policy can take a moment to be in force.
    *"failed in loader"*) ;;
    "1 of 1 nodes came up"* | "0 of 1 nodes came up, 1 failed"*)
        printf '%s\n' "$summary"
        exit "$status"
        ;;
    esac
    sleep 3
done
printf '%s\n' "$summary" "The node has not come up within 15 minutes; see 'aws ec2 get-console-output'."
exit 1
