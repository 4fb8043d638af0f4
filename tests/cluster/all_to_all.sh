#!/bin/sh
# all_to_all.sh PROGRAM: runs a rank of it on each host of the cluster that this is in.
board=$(mktemp)
trap 'rm -f "$board"' EXIT
ranks=$(wc -l <"$SHADOWVERBS_HOSTFILE")
rank=0 pids=
while read -r host; do
  "$SHADOWVERBS_SSH" "$host" -- "$1" "$board" "$rank" "$ranks" &
  pids="$pids $!" rank=$((rank + 1))
done <"$SHADOWVERBS_HOSTFILE"
for pid in $pids; do wait "$pid" || exit; done
