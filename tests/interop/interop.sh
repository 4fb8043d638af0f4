#!/usr/bin/env bash
# interop.sh BUILD [PATTERN]: runs programs against Linux's Soft-RoCE and its kernel clients, in a
# guest. Our side runs as nobody. PATTERN picks cases by name. The status is 77 if it cannot run.
set -uo pipefail
PATH=$PATH:/usr/sbin:/sbin
build=$(readlink -f "${1:?usage: tests/interop/interop.sh BUILD [PATTERN]}") pattern=${2:-.}
# shellcheck source=tests/interop/guest.sh
source "$(dirname "$0")/guest.sh"

if [[ ${INTEROP_FOLDER:-} == '' ]]; then
  unshare=(unshare --net --mount --pid --mount-proc --kill-child)
  if ((EUID != 0)) || [[ $(uname -m) != x86_64 ]] || ! "${unshare[@]}" ip tuntap add mode tap ||
    ! unpack_packages; then
    echo "interop: skipped: it needs root on x86-64 Debian, with namespaces and /dev/net/tun" >&2
    exit 77
  fi
  INTEROP_FOLDER=$(mktemp -d -p /var/tmp)
  export INTEROP_FOLDER
  trap 'rm -rf "$INTEROP_FOLDER"' EXIT
  "${unshare[@]}" bash "$0" "$@"
  exit
fi

# The build tree may be out of nobody's reach.
work=$INTEROP_FOLDER
chmod 1777 "$work"
mkdir "$work/lib"
cp -rL "$build"/{bin,share} "$work"
cp -rL "$build/lib/shadowverbs" "$work/lib"
cp "$build"/tests/{wire/wire_probe,interop/nfs_null} "$unpacked"/usr/sbin/{tgtd,tgtadm} "$work/bin"
PATH=$work/bin:$PATH
mount -t tmpfs none /dev/shm
mount -t tmpfs none /run
cd "$work" || exit

options=()
ours() {
  setpriv --reuid nobody --regid nogroup --clear-groups \
    shadowverbs run --timeout 120 --wire tap0 "${options[@]}" "$@"
}

# In a client's command, {} stands for the server's IPv4 address and {6} for its IPv6 one.
aimed() {
  local command=${1//'{}'/$2}
  echo "${command//'{6}'/$3}"
}

start_ours() {
  rm -f listening
  ours --server "$1" -- touch listening &
  until [[ -e listening ]]; do
    kill -0 $! || return
    sleep 0.02
  done
}

# Each takes SERVER CLIENT [THE SERVER'S STATUS].
we_serve() {
  start_ours "$1" && in_guest "$(aimed "$2" "$here" "$here6")" || return
  wait $!
  (($? == ${3:-0}))
}
we_call() {
  in_guest "$1" &
  in_guest 'until ss -Hltn "sport > 1" | grep -q . || rdma res show cm_id | grep -q "LISTEN.*pid"; do sleep 0.1; done' &&
    ours -- sh -c "$(aimed "$2" "$guest" "$guest6")" || return
  wait $!
  (($? == ${3:-0}))
}

failures=0
# check NAME COMMAND...
check() {
  [[ $1 =~ $pattern ]] || return 0
  local began=$SECONDS result=passed
  if ! "${@:2}" >log 2>&1; then
    result=FAILED failures=$((failures + 1))
    pkill -KILL -u nobody
    in_guest 'pkill -KILL -x "timeout" --older 1 || true; pkill -KILL "^(ibv?_|rping|u[cd]|wire_)" || true'
    tail -n 40 log
  fi
  printf '%s  %s (%d s)\n' "$result" "$1" $((SECONDS - began))
}

both() {
  check "$label$2, we serve" we_serve "$@"
  check "$label$2, we call" we_call "$@"
}
alike() { both "$1" "$1 ${2:-{\}}"; }

# lose KIND: 1% of such packets, each way.
lose() {
  local rule='"on": "packet", "probability": 0.01, "do": "drop", "optional": true'
  options=(--trace "{\"version\": 1, \"faults\": [
    {$rule, \"match\": {\"direction\": \"out\", \"kind\": $1}},
    {$rule, \"match\": {\"direction\": \"in\", \"kind\": $1}}]}")
}

pingpong_programs() {
  alike 'ibv_rc_pingpong -g 1 -c -n 200 -s 10000'
  alike 'ibv_srq_pingpong -g 1 -c -n 200 -q 4'
}

reliable_programs() {
  for test in send write read; do alike "ib_${test}_bw -F -x 1 -n 50 -u 17"; done
  alike 'ib_atomic_bw -F -x 1 -n 200 -u 17'
  both 'rping -s -V -C 30 -S 20000' 'rping -c -V -C 30 -S 20000 -a {}'
  both 'ucmatose -c 4' 'ucmatose -c 4 -s {}'
  both 'wire_probe data' 'wire_probe data {}'
}

captured_packets_are_sound() {
  options=(--pcap "$work/wire.pcap")
  we_serve 'rping -s -V -C 3 -S 9000' 'rping -c -V -C 3 -S 9000 -a {}'
  local status=$? dissect=(tshark -r wire.pcap --disable-protocol rpcordma)
  options=()
  ((status == 0)) && [[ -z $("${dissect[@]}" -Y '_ws.malformed || !infiniband') ]] &&
    (($("${dissect[@]}" -Y infiniband.mad | wc -l) >= 4))
}

hundredth_read_fails() {
  options=(--trace '{"version": 1, "faults": [{"on": "packet", "nth": 100, "do": "fail",
    "status": "REM_ACCESS_ERR", "match": {"direction": "in", "opcode": "RDMA_READ"}}]}')
  we_serve 'wire_probe reads' 'wire_probe reads {} | grep "READ 100 failed"'
  local status=$?
  options=()
  return "$status"
}

nfs_answers() {
  in_guest 'modprobe --all nfsd rpcrdma; mount -t nfsd none /proc/fs/nfsd; cd /proc/fs/nfsd
    echo "-3 +4" >versions; echo "rdma 20049" >portlist; echo 1 >threads' &&
    ours -- nfs_null "$guest"
}

# The target's QP fails at its 40th RDMA READ, in the middle of the initiator's writing.
iser_recovers() {
  local target=iqn.2001-04.com.example:disk admin='tgtadm --lld iser --mode'
  options=(--trace '{"version": 1, "faults": [{"on": "wr", "nth": 40, "per": "run",
    "match": {"opcode": "RDMA_READ"}, "do": "qp_error"}]}')
  head -c 8M /dev/urandom >blocks
  install -o nobody /dev/null disk
  truncate -s 8M disk
  rm -f finished ready
  # tgtd wants to be root, and is so in a user namespace.
  ours -- unshare --map-root-user sh -ec "export TGT_IPC_SOCKET=$work/tgtd
    tgtd --foreground --iser pool_sz_mb=64 &
    until $admin target --op new --tid 1 --targetname $target; do sleep 0.2; done
    $admin logicalunit --op new --tid 1 --lun 1 --backing-store $work/disk
    $admin target --op bind --tid 1 --initiator-address ALL
    $admin target --op bind --tid 1 --initiator-name $target
    touch ready; until [ -e finished ]; do sleep 0.2; done; kill -KILL \$!" &
  options=()
  until [[ -e ready ]]; do kill -0 $! && sleep 0.1 || return; done
  in_guest "modprobe --all ib_iser sd_mod
    mount -t tmpfs none /etc; mkdir /etc/iscsi /run/lock; echo root:x:0:0::/: >/etc/passwd
    echo InitiatorName=$target >/etc/iscsi/initiatorname.iscsi; touch /etc/iscsi/iscsid.conf
    iscsid --foreground >/tmp/iscsid 2>&1 &
    node='iscsiadm --mode node --targetname $target --portal $here:3260 --interface iser'
    \$node --op new; until \$node --login; do sleep 1; done
    until [ -e /dev/sda ]; do sleep 0.2; done
    dd if=$work/blocks of=/dev/sda bs=64k oflag=direct
    dd if=/dev/sda bs=256k iflag=direct | cmp - $work/blocks
    \$node --logout; kill -KILL \$!; umount -l /etc" || return
  touch finished
  wait $! && cmp blocks disk
}

start_guest || exit
label=''
pingpong_programs
reliable_programs
alike 'ibv_rc_pingpong -g 1 -c -n 200 -e'
alike 'ibv_rc_pingpong -g 2 -c -n 200 -s 10000'
alike 'ibv_rc_pingpong -g 0 -c -n 200'
alike 'ibv_uc_pingpong -g 1 -c -n 200'
alike 'ibv_ud_pingpong -g 1 -c -n 200'
alike 'ibv_ud_pingpong -g 2 -c -n 200'
for test in send write read atomic; do alike "ib_${test}_lat -F -x 1 -n 100"; done
alike 'ib_send_lat -F -x 1 -n 100 -c UD'
alike 'ib_write_bw -F -x 1 -n 20 -c UC'
# perftest's server calls for its second connection before it listens, so ours come late.
options=(--trace '{"version": 1, "faults": [{"on": "cm", "do": "delay", "for": "1s",
  "match": {"message": "route"}, "optional": true}]}')
alike 'ib_read_bw -F -n 20 -R'
options=()
both 'rping -s -V -C 10 -a ::' 'rping -c -V -C 10 -a {6}'
both udaddy 'udaddy -s {}'
for scenario in invalidate bad-key rnr reject; do both "wire_probe $scenario" "wire_probe $scenario {}"; done
both 'wire_probe dead' 'wire_probe dead {}' 137
both 'rping -s -C 1' 'wire_probe nobody {} && rping -c -C 1 -a {}'
check 'tshark reads the capture' captured_packets_are_sound
check "a rule fails the peer's hundredth READ" hundredth_read_fails
check 'the NFS server answers' nfs_answers
check 'the iSER initiator recovers' iser_recovers

label='with 1% lost: '
# These exit with no closing handshake, so nobody would be there to repeat a last ACK.
lose '"data"'
pingpong_programs
lose '["data", "ack", "nak", "read_response"]'
reliable_programs
echo "interop: $failures failed"
((failures == 0))
