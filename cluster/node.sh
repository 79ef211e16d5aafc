# shellcheck shell=bash
# Shared by head.sh and worker.sh: token authentication, and no outbound connections by Ray.

export RAY_AUTH_MODE=token
export RAY_AUTH_TOKEN_PATH="${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}"
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# A worker process serves one job. By default Ray ends it after a second of idleness, so concurrent jobs would
# continually restart each other's.
export RAY_idle_worker_killing_time_threshold_ms="${RAY_idle_worker_killing_time_threshold_ms:-120000}"
# A loaded machine exceeds the defaults, which are 30 to 60 seconds.
export RAY_gcs_server_port_wait_time_s=120 RAY_DASHBOARD_STARTUP_TIMEOUT_S=300
export RAY_agent_register_timeout_ms=300000 RAY_worker_register_timeout_seconds=300

exit_with_error() {
    echo "$1" >&2
    exit 2
}

has_token() {
    [[ -n "${RAY_AUTH_TOKEN:-}" || -s "$RAY_AUTH_TOKEN_PATH" ]]
}

# Ray probes cloud metadata services unless its home directory holds this file, so it gets its own HOME.
start_node() {
    command -v ray >/dev/null || exit_with_error "There is no ray on PATH. Activate the environment that has it."
    export LEADTIME_JOBS="${LEADTIME_JOBS:-$HOME/leadtime-jobs}"
    export PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}"
    export AWS_CONFIG_FILE="${AWS_CONFIG_FILE:-$HOME/.aws/config}"
    export AWS_SHARED_CREDENTIALS_FILE="${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}"
    export PYENV_ROOT="${PYENV_ROOT:-$HOME/.pyenv}"
    export HOME="$HOME/.leadtime-node"
    mkdir -p "$HOME"
    [[ -s "$HOME/ray_bootstrap_config.yaml" ]] || echo '{}' >"$HOME/ray_bootstrap_config.yaml"
    # In the foreground, so that Ctrl-C or its process id stops this node and no other.
    exec ray start --block --disable-usage-stats --num-gpus 0 "$@"
}
