#!/usr/bin/env bash
# lan.sh HOSTS SCRIPT: runs the bash SCRIPT beside that many machines, which are network namespaces
# on one switch, or for two on one veth. Machine N has eth0, with 192.0.2.N and 2001:db8::N and an
# MTU of $MTU (9000), and its own /dev/shm. The status is 77 if namespaces cannot be made.
#
# The script has the functions below. Whatever it leaves running ends with it.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# at N COMMAND...
at() {
  # shellcheck disable=SC2016
  ip netns exec "host$1" sh -c 'mount --bind "$0" /dev/shm && exec "$@"' "/run/shm$1" "${@:2}"
}

# wired N [RUN OPTION...] -- COMMAND...
wired() { at "$1" shadowverbs run --timeout 100 --wire eth0 "${@:2}"; }

# serve [RUN OPTION...] SHELL-COMMAND: starts it on machine 1, and returns once it listens.
serve() {
  rm -f /run/listening
  wired 1 "${@:1:$#-1}" --server "${*: -1}" -- touch /run/listening &
  server=$!
  until [[ -e /run/listening ]]; do
    kill -0 "$server"
    sleep 0.01
  done
}

# pair SERVER CLIENT: two shell commands, on machines 1 and 2. Both must succeed.
pair() {
  echo "+ $2"
  serve "$1"
  wired 2 -- sh -c "$2"
  wait "$server"
}

if [[ ${LAN_IS_PRIVATE:-} != yes ]]; then
  unshare=(unshare --net --mount --pid --mount-proc --kill-child)
  ((EUID == 0)) || unshare+=(--map-root-user)
  "${unshare[@]}" ip link add type veth 2>/dev/null || exit 77
  LAN_IS_PRIVATE=yes exec "${unshare[@]}" bash "$0" "$@"
fi

mount -t tmpfs lan /run
ip link add switch up type bridge
for ((host = 1; host <= $1; ++host)); do
  mkdir -m 1777 "/run/shm$host"
  ip netns add "host$host"
  ip netns exec "host$host" sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
  if (($1 != 2)); then
    ip link add "port$host" mtu "${MTU:-9000}" up master switch type veth peer eth0 netns "host$host"
  elif ((host == 2)); then
    ip -n host1 link add eth0 type veth peer eth0 netns host2
  fi
done
for ((host = 1; host <= $1; ++host)); do
  ip -n "host$host" -batch - <<END
link set lo up
link set eth0 mtu ${MTU:-9000} up
address add 192.0.2.$host/24 dev eth0
END
  ((${MTU:-9000} < 1280)) || ip -n "host$host" address add "2001:db8::$host/64" dev eth0
done
export -f at wired serve pair
bash -euo pipefail -c "$2"
