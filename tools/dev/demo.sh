#!/usr/bin/env bash
# demo.sh BUILD: stock programs pass, then fail under a trace; then a bug of a program is found.
set -euo pipefail
build=$1
PATH=$(realpath "$build")/bin:$PATH

# show TITLE STATUS COMMAND: the command must end with that status.
show() {
  local status=0
  printf '\n== %s\n$ %s\n' "$1" "$3"
  bash -c "$3" || status=$?
  if ((status != $2)); then
    echo "demo: expected status $2, and got $status" >&2
    exit 1
  fi
}

pair="--server 'ib_write_bw -F -p {port} >/dev/null' -- ib_write_bw -F -p {port} localhost"
cat >"$build/demo-trace.json" <<'END'
{
  "version": 1,
  "faults": [
    {"on": "wr", "match": {"opcode": "RDMA_WRITE"}, "nth": 100, "do": "fail", "status": "REM_ACCESS_ERR"}
  ]
}
END

show "A device, with no hardware and no root" 0 "shadowverbs run -- ibv_devices"
show "Stock ib_write_bw, in two processes" 0 "shadowverbs run $pair"
show "A trace that fails the 100th RDMA WRITE" 0 "cat $build/demo-trace.json"
show "The same programs under that trace" 1 "shadowverbs run --trace $build/demo-trace.json $pair"
show "A program that reuses a buffer too early, which hardware would seldom show" 66 \
  "shadowverbs run --check --report $build/demo-report.html -- $build/examples/u11-buffer-reuse"
printf '\nBoth failures were meant. The report is %s, and the command is %s.\n' \
  "$build/demo-report.html" "$build/bin/shadowverbs"
