#!/usr/bin/env bash
# Start a cluster's head. It runs no tasks unless it is given --num-cpus.
set -euo pipefail
# shellcheck source=cluster/node.sh
source "$(dirname "$0")/node.sh"

[[ $# -ge 1 && $1 != -* ]] || exit_with_error "Usage: $0 THIS_MACHINES_PRIVATE_IP [options of ray start]"
if ! has_token; then
    (
        umask 077
        mkdir -p "$(dirname "$RAY_AUTH_TOKEN_PATH")"
        python -c 'import secrets; print(secrets.token_hex(32))' >"$RAY_AUTH_TOKEN_PATH"
    )
    echo "Created a token in $RAY_AUTH_TOKEN_PATH. Copy it to each worker and client." >&2
fi
start_node --head --node-ip-address "$1" --port 6379 --dashboard-host "$1" --num-cpus 0 "${@:2}"
