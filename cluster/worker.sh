#!/usr/bin/env bash
# Join this machine to a cluster, at any time. It offers all its cores unless it is given --num-cpus.
set -euo pipefail
# shellcheck source=cluster/node.sh
source "$(dirname "$0")/node.sh"

[[ $# -ge 1 && $1 != -* ]] || exit_with_error "Usage: $0 HEADS_IP[:PORT] [options of ray start]"
has_token || exit_with_error "There is no token in $RAY_AUTH_TOKEN_PATH. Copy it from the head."
address=$1
[[ $address == *:* ]] || address=$address:6379
start_node --address "$address" "${@:2}"
