#!/bin/sh
# A codemod as a provider, for sweep.json. In agb.toml:
#
#     [providers.codemod]
#     command = ["sh", "/full/path/to/provider.sh"]
#
#     [pools.codemod]
set -eu

# It has no opinion as a reviewer. A real reviewer is any pool of the frontier tier.
if [ "$AGB_ROLE" = review ]; then
    echo '{"findings": []}'
    exit
fi

# The prompt is on stdin, and the worktree is the current folder.
while IFS= read -r line; do
    case $line in
    "Add a licence line to "*)
        file=${line#Add a licence line to }
        text=$(cat "$file")
        printf '# SPDX-License-Identifier: MIT\n%s\n' "$text" >"$file"
        exit
        ;;
    esac
done
echo "TICKET-BLOCKED: this provider only adds licence lines"
