# shellcheck shell=bash disable=SC2154
# The measures of bench.sh. Each prints one number. Servers run on processor 0, clients on 1.

# pair [RUN OPTION...] -- SERVER CLIENT: prints the client's output.
pair() {
  local options=()
  while [[ $1 != -- ]]; do
    options+=("$1")
    shift
  done
  "$build/bin/shadowverbs" run --timeout 120 "${options[@]}" --server "taskset -c 0 $2 >/dev/null" \
    -- sh -c "taskset -c 1 $3" 2>/dev/null | sed 's/^[^ ]*client[^ ]* *|\? *//'
}

# perftest BYTES COLUMN COMMAND [RUN OPTION...]
perftest() {
  local bytes=$1 column=$2 command="$3 -F -s $1 -p {port}"
  shift 3
  pair "$@" -- "$command" "$command localhost" | awk -v size="$bytes" -v n="$column" '$1 == size { print $n }'
}

# The typical latency in microseconds, millions of messages a second, and GB/s.
latency() { perftest 64 5 "$1 -n 200000"; }
rate() { perftest 64 5 "ib_send_bw -N -n 3000000" "$@"; }
bandwidth() { perftest 1048576 4 "$1 -N -n 3000" | scale 0.001048576; }

# mapped BYTES COLUMN COMMAND: as perftest, with each end's buffer in a file of /dev/shm.
mapped() {
  local folder command="$3 -F -s $1 -p {port} --mmap"
  folder=$(mktemp -d -p /dev/shm)
  truncate -s 8M "$folder"/{server,client}
  SHADOWVERBS_PEER_MEMORY=map pair -- "$command=$folder/server" "$command=$folder/client localhost" |
    awk -v size="$1" -v n="$2" '$1 == size { print $n }'
  rm -r "$folder"
}

# ucx COLUMN ARGUMENTS
ucx() {
  local command="env UCX_TLS=posix,cma,self ucx_perftest -f -p {port} $2"
  pair -- "$command" "$command localhost" | awk -v n="$1" '$1 ~ /^[0-9]+$/ { last = $n } END { print last }'
}

scale() { awk -v factor="$1" '{ print $1 * factor }'; }

tcp_latency() {
  pair --stop-server -- "qperf -lp {port}" "qperf -lp {port} -t 1 -m 64 -uu localhost tcp_lat" |
    awk '$1 == "latency" { print $3 / 1000 }'
}

# Rules at every point that a SEND passes, for a length that no message has.
idle_rules() {
  local index rules=() points=('"wr", "do": "delay", "for": "1ms"' '"packet", "do": "drop"'
    '"recv", "do": "rnr"' '"cqe", "do": "duplicate"')
  for ((index = 0; index < 100; ++index)); do
    rules+=("{\"on\": ${points[index % 4]}, \"optional\": true, \"match\": {\"min_length\": $((5000 + index))}}")
  done
  local IFS=,
  echo "{\"version\": 1, \"faults\": [${rules[*]}]}"
}

# duration TIMES COMMAND...: the mean milliseconds of a command, whatever its status.
duration() {
  local index began=${EPOCHREALTIME/[.,]/}
  for ((index = 0; index < $1; ++index)); do "${@:2}" >/dev/null 2>&1 || true; done
  echo $(((${EPOCHREALTIME/[.,]/} - began) / $1)) | scale 0.001
}

# The gigabits a second that a link capped at 2 delivers to four QPs.
capped_rate() {
  local command="ib_write_bw -F -N -q 4 -n 1000 --report_gbits -p {port}"
  pair --trace '{"version": 1, "hosts": 2, "devices": [{"link": {"rate": "2Gb/s"}}]}' -- "$command" "$command {server}" |
    awk '$1 == 65536 { print $4 }'
}

# cluster HOSTS COMMAND...
cluster() { "$build/bin/shadowverbs" run --hosts "$1" --nics 8 -- "${@:2}"; }
all_to_all() { cluster "$1" "$(dirname "$0")/../../tests/cluster/all_to_all.sh" "$build/tests/cluster/all_to_all"; }

# crowded TRANSPORTS: eight ranks that yield, over those of UCX. Prints allreduce_probe's figures.
crowded() {
  local device=()
  [[ $1 != rc* ]] || device=("$build/bin/shadowverbs" run --)
  "${device[@]}" mpirun --allow-run-as-root --oversubscribe --bind-to none -np 8 --mca pml ucx --mca btl self \
    --mca pml_ucx_tls any --mca pml_ucx_devices any --mca mpi_yield_when_idle 1 -x "UCX_TLS=$1,self" \
    -x "UCX_NET_DEVICES=$([[ $1 == tcp ]] && echo lo || echo all)" "$build/tools/bench/allreduce_probe"
}

# lan HOSTS SCRIPT
lan() { PATH=$(readlink -f "$build/bin"):$PATH "$(dirname "$0")/../../tests/wire/lan.sh" "$@" 2>/dev/null; }

# on_wire BYTES COLUMN COMMAND: as perftest, between two namespaces on a veth.
on_wire() {
  local command="$3 -F -x 1 -s $1"
  lan 2 "pair '$command >/dev/null' '$command 192.0.2.1'" | awk -v size="$1" -v n="$2" '$1 == size { print $n }'
}

# veth_tcp QPERF-ARGUMENTS: in nanoseconds or in bytes a second.
veth_tcp() { lan 2 "at 1 qperf & at 2 qperf -t 2 -uu 192.0.2.1 $1" | awk '$2 == "=" { print $3 }'; }

# The GB/s that so many machines write to one, in all.
incast() {
  local command="ib_write_bw -F -N -x 1 -s 1048576 -t 4 -D 4 -f 1 -p \$((18000 + host))"
  lan $(($1 + 2)) "for host in \$(seq 2 $(($1 + 1))); do serve \"$command\" >/dev/null; done
    for host in \$(seq 2 $(($1 + 1))); do wired \$host -- $command 192.0.2.1 & done; wait" |
    awk '$1 == 1048576 { sum += $4 } END { print sum * 0.001048576 }'
}

measure() {
  local verbs=rc_verbs,ud_verbs:aux
  case $1 in
    ucx_lat) ucx 2 "-t tag_lat -s 64 -n 1000000" ;;
    ucx_rate) ucx 8 "-t tag_bw -s 64 -n 5000000" | scale 0.000001 ;;
    ucx_bw) ucx 6 "-t tag_bw -s 1048576 -n 3000 -w 100" | scale 0.001048576 ;;
    bare_call) taskset -c 1 "$build/tools/bench/copy_probe" 64 200000 | scale 0.001 ;;
    bare_bw) taskset -c 1 "$build/tools/bench/copy_probe" 1048576 3000 | awk '{ print 1048576 / $1 }' ;;
    tcp_lat) tcp_latency ;;
    send_lat | write_lat | read_lat) latency "ib_$1" ;;
    ud_lat) latency "ib_send_lat -c UD" ;;
    send_bw | write_bw | read_bw) bandwidth "ib_$1" ;;
    mapped_lat) mapped 64 5 "ib_write_lat -n 200000" ;;
    mapped_bw) mapped 1048576 4 "ib_write_bw -N -n 3000" | scale 0.001048576 ;;
    send_rate) rate ;;
    write_rate) perftest 64 5 "ib_write_bw -N -n 300000" ;;
    list_rate) perftest 64 5 "ib_write_bw -N -l 16 -n 1600000" ;;
    rules_rate) rate --trace "$(idle_rules)" ;;
    check_rate) rate --check ;;
    poll_1 | poll_10000) "$build/bin/shadowverbs" run -- "$build/tools/bench/scale_probe" poll "${1#poll_}" ;;
    reg_100 | reg_10000)
      "$build/bin/shadowverbs" run --check -- "$build/tools/bench/scale_probe" register "${1#reg_}" 2>/dev/null |
        scale 0.001
      ;;
    devices_alone) duration 50 ibv_devices ;;
    devices_run) duration 50 "$build/bin/shadowverbs" run -- ibv_devices ;;
    mpi_lat) crowded "$verbs" | cut -d' ' -f1 ;;
    shm_mpi_lat) crowded posix,cma | cut -d' ' -f1 ;;
    tcp_mpi_lat) crowded tcp | cut -d' ' -f1 ;;
    mpi_job) duration 1 crowded "$verbs" ;;
    shm_mpi_job) duration 1 crowded posix,cma ;;
    tcp_mpi_job) duration 1 crowded tcp ;;
    wire_lat) on_wire 64 6 "ib_send_lat -n 50000" ;;
    wire_bw) on_wire 1048576 4 "ib_write_bw -N -n 2000" | scale 0.001048576 ;;
    veth_tcp_lat) veth_tcp "-m 64 tcp_lat" | scale 0.001 ;;
    veth_tcp_bw) veth_tcp "-m 1M tcp_bw" | scale 0.000000001 ;;
    incast_1 | incast_8) incast "${1#incast_}" ;;
    capped_rate) capped_rate ;;
    link_rate) echo 2 ;;
    start_8 | start_64) duration 1 cluster "${1#start_}" true ;;
    mesh_8 | mesh_64) duration 1 all_to_all "${1#mesh_}" ;;
    memory_8 | memory_64) all_to_all "${1#memory_}" | awk '{ print $3 }' ;;
  esac
}
