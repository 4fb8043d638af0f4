// Real stacks between two users on two machines, who share no file that either can write.
#include <unistd.h>

#include "lan.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("stacks");

// `as N COMMAND` is a shell command of user 1000N, on machine N. `hop` stands in for ssh.
constexpr const char* kTwoUsers = R"sh(
  product=$(dirname "$(command -v shadowverbs)")/..
  mkdir -p /run/opt/lib
  cp -rL "$product"/{bin,share} /run/opt
  cp -rL "$product/lib/shadowverbs" /run/opt/lib
  ! command -v mpi_collectives || cp "$(command -v mpi_collectives)" /run/opt/bin
  cat >/run/opt/bin/as <<'END'
#!/bin/sh
host=$1; shift
exec ip netns exec host$host unshare --uts --ipc sh -ec '
  hostname host$0; mount --bind /run/shm$0 /dev/shm; mount -t tmpfs own /tmp; cd /tmp
  exec setpriv --reuid 1000$0 --regid 1000$0 --clear-groups env HOME=/tmp TMPDIR=/tmp sh -c "$*"' $host "$@"
END
  cat >/run/opt/bin/hop <<'END'
#!/bin/sh
shift
echo "$*" >/run/hop
END
  chmod +x /run/opt/bin/{as,hop}
  mkfifo -m 666 /run/hop
  PATH=/run/opt/bin:/usr/sbin:/usr/bin:/sbin:/bin
)sh";

TEST_CASE("UCX") {
  SKIP_UNLESS(geteuid() == 0, "root, to be two users");
  on_lan(std::string(kTwoUsers) + R"sh(
    for transports in rc_verbs,ud_verbs ud_verbs; do
      ucx="UCX_TLS=$transports shadowverbs run --timeout 100 --wire eth0 -- ucx_perftest -t tag_bw -s 100000 -n 300 -w 10"
      as 1 "$ucx" &
      until at 1 ss -Hltn | grep -q 13337; do sleep 0.05; done
      as 2 "$ucx 192.0.2.1"
      wait $!
    done)sh",
         {"Final:"});
}

TEST_CASE("Open MPI") {
  SKIP_UNLESS(geteuid() == 0, "root, to be two users");
  on_lan(std::string(kTwoUsers) + R"sh(
    as 2 "$(cat /run/hop)" &
    as 1 mpirun -H 192.0.2.1:2,192.0.2.2:2 --mca plm_rsh_agent hop --mca plm_rsh_no_tree_spawn 1 --bind-to none \
      --mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any \
      --mca mpi_yield_when_idle 1 -x UCX_TLS=rc_verbs,ud_verbs:aux,self \
      shadowverbs run --timeout 100 --wire eth0 -- mpi_collectives)sh",
         {"rank 0 of 4: 0 wrong", "rank 1 of 4: 0 wrong", "rank 2 of 4: 0 wrong",
          "rank 3 of 4: 0 wrong"});
}

}  // namespace
}  // namespace sv::test
