#!/usr/bin/env bash
# bench.sh BUILD [ROUNDS] [PATTERN]: measures shadowverbs beside its peers, interleaved, and prints
# medians and ratios. PATTERN picks rows by the name of our measure.
set -uo pipefail
build=$1 rounds=${2:-7} pattern=${3:-.}
# shellcheck source=tools/bench/measures.sh
source "$(dirname "$0")/measures.sh"

# Our measure, the peer's, the unit, and the target for their ratio.
rows=$(grep -E "^[^ ]*($pattern)" <<'END'
send_lat     ucx_lat        us       at most 1.4
ud_lat       ucx_lat        us       at most 2
send_lat     tcp_lat        us       under 1
write_lat    tcp_lat        us       under 1
write_lat    bare_call      us       at most 1.25
mapped_lat   bare_call      us       under 0.25
read_lat     bare_call      us       at most 1.25
send_rate    ucx_rate       M/s      at least 0.75
list_rate    write_rate     M/s      none
send_bw      ucx_bw         GB/s     above 1
write_bw     ucx_bw         GB/s     above 1
read_bw      ucx_bw         GB/s     above 1
mapped_bw    ucx_bw         GB/s     at least 1.5
send_bw      bare_bw        GB/s     at least 0.9
write_bw     bare_bw        GB/s     at least 0.9
read_bw      bare_bw        GB/s     at least 0.9
rules_rate   send_rate      M/s      at least 0.95
check_rate   send_rate      M/s      at least 0.33
poll_10000   poll_1         ns       1, and both under 10 ns
reg_10000    reg_100        us       1, under --check
devices_run  devices_alone  ms       at most 20 ms more
mpi_lat      shm_mpi_lat    us       at most 1.5
mpi_lat      tcp_mpi_lat    us       under 1
mpi_job      shm_mpi_job    ms       none
mpi_job      tcp_mpi_job    ms       under 1
wire_lat     veth_tcp_lat   us       at most 1.5
wire_bw      veth_tcp_bw    GB/s     at least 0.5
incast_8     incast_1       GB/s     none
capped_rate  link_rate      Gb/s     from 0.9 to 1.1
start_64     start_8        ms       under 2000 ms
mesh_64      mesh_8         ms       none
memory_64    memory_8       MiB      none
END
)
names=$(awk '!seen[$1]++ { print $1 } !seen[$2]++ { print $2 }' <<<"$rows")

declare -A results
for ((round = 1; round <= rounds; ++round)); do
  echo "round $round of $rounds" >&2
  for name in $names; do
    value=$(measure "$name")
    if [[ ! $value =~ ^[0-9.]*[1-9][0-9.e+-]*$ ]]; then
      echo "bench: $name gave no figure" >&2
      exit 1
    fi
    results[$name]+="$value"$'\n'
  done
done

median() { printf %s "${results[$1]}" | sort -g | sed -n "$(((rounds + 1) / 2))p"; }

printf '%-12s %8s   %-14s %8s %-5s %6s  %s\n' ours median peer median '' ratio target
while read -r ours peer unit target; do
  awk -v ours="$ours" -v a="$(median "$ours")" -v peer="$peer" -v b="$(median "$peer")" -v unit="$unit" \
    -v target="$target" 'BEGIN {
      printf "%-12s %8.3f   %-14s %8.3f %-5s %6.2f  %s\n", ours, a, peer, b, unit, a / b, target
    }'
done <<<"$rows"
