#!/usr/bin/env bash
# Start or resume a sweep, for schedulers that retry a failed job with the same command.
set -euo pipefail

if [[ $# -lt 2 ]]; then
    echo "Usage: $0 CONFIG DIR [--address ADDRESS] [--workers N]" >&2
    exit 2
fi
# DIR may be an s3:// URL.
if python -c 'import sys; from leadtime.storage.filesystem import is_file; sys.exit(not is_file(sys.argv[1]))' \
    "${2%/}/sweep.json"; then
    exec leadtime resume "${@:2}"
fi
exec leadtime sweep "$1" --out "${@:2}"
