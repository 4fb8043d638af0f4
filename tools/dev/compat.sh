#!/usr/bin/env bash
# compat.sh BUILD [RELEASE...]: runs one build on conda-forge's releases of rdma-core.
set -euo pipefail
build=$(realpath "$1")
shift
releases=("$@")
((${#releases[@]})) || releases=(53 57 59 63 64 65)
too_old=28
newest=65
cache=${XDG_CACHE_HOME:-$HOME/.cache}/shadowverbs
work=$build/compat
failures=0

if ! command -v micromamba >/dev/null; then
  echo "compat: this needs micromamba, to fetch rdma-core from conda-forge" >&2
  exit 1
fi

fetch() {
  prefix=$cache/rdma-core-$1
  [[ -x $prefix/bin/ibv_devices ]] ||
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge "rdma-core=$1"
}

# check NAME COMMAND...
check() {
  local name=$1
  shift
  if "$@" >"$work/log" 2>&1; then
    echo "passed  $name"
  else
    echo "FAILED  $name"
    sed 's/^/        /' "$work/log"
    failures=$((failures + 1))
  fi
}

run() { "$build/bin/shadowverbs" run --timeout 120 "$@"; }

pingpong() { run --server "${*@Q} -p {port}" -- "$@" -p '{port}' localhost; }

rping_pair() {
  local rping=("$prefix/bin/rping" -V -C 5 -a 127.0.0.1)
  run --server "${rping[*]@Q} -s" -- "${rping[@]}" -c
}

# exchange HEADERS LIBRARIES: a program built against one release, run on another. Empty means the
# system's. It is linked with the system's library, whose symbols every later release has.
exchange() {
  cc -D_GNU_SOURCE -O1 ${1:+-I"$1"} tests/hosts/exchange.c -libverbs -o "$work/exchange" &&
    run -- env LD_LIBRARY_PATH="$2" "$work/exchange" fork
}

is_refused() { run -- "$prefix/bin/ibv_devices" 2>&1 | grep "is from rdma-core $too_old"; }

# The library of the last release, under the name of one that is yet to come.
is_tried() {
  mkdir -p "$work/later"
  cp -L "$prefix/lib/libibverbs.so.1" "$work/later/libibverbs.so.1.99.99.0"
  ln -sf libibverbs.so.1.99.99.0 "$work/later/libibverbs.so.1"
  SHADOWVERBS_TRY_NEWEST_LAYOUT=1 exchange "" "$work/later:$prefix/lib"
}

mkdir -p "$work"
for release in "${releases[@]}"; do
  fetch "$release"
  check "$release: ibv_devinfo -v" run -- "$prefix/bin/ibv_devinfo" -v
  for test in "rc_pingpong -c" "rc_pingpong -c -e" "rc_pingpong -c -N" "rc_pingpong -c -t" \
    "rc_pingpong -c -j" "ud_pingpong -c" "uc_pingpong -c" "srq_pingpong -c" xsrq_pingpong; do
    read -r tool flags <<<"$test"
    # shellcheck disable=SC2086 # the flags are words
    check "$release: ibv_$test" pingpong "$prefix/bin/ibv_$tool" $flags
  done
  check "$release: rping" rping_pair
  check "$release: its headers, on the system's library" exchange "$prefix/include" ""
  check "$release: the system's headers, on its library" exchange "" "$prefix/lib"
  check "$release: its headers, on its library" exchange "$prefix/include" "$prefix/lib"
  if ((release == newest)); then check "$release: as a later release" is_tried; fi
done
fetch "$too_old"
check "$too_old: refused, with the reason" is_refused

echo "compat: $failures failed"
((failures == 0))
