"""Runs and sweeps submitted to a cluster. `client` runs on the user's machine; `rpc` and `runner` on the head node."""

RPC_JOB_PREFIX = "leadtime-rpc-"  # of the Ray submission id of a remote procedure call
RPC_REPLY_PREFIX = "leadtime-reply "  # of the output line that holds its reply
RPC_RETENTION_SECONDS = 600  # after which a call's Ray job and its output are removed
