// What the wire keeps out, and what it says when it cannot be had.
#include "lan.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("safety");

// ibv_rc_pingpong's server on machine 1, connected to machine 2, with its numbers in $qpn and $psn.
constexpr const char* kConnected = R"sh(
  serve 'stdbuf -oL ibv_rc_pingpong -e -g 1 -n 1' >server.log
  at 2 bash -c 'exec 3<>/dev/tcp/192.0.2.1/18515
    printf "0000:000077:000500:00000000000000000000ffffc0000202\0" >&3
    head -c 52 <&3 >address; printf "done\0" >&3'
  qpn=$(cut -d: -f2 address) psn=500
)sh";

TEST_CASE("no socket is opened without --wire, and with it only on the interface") {
  on_lan(
      R"sh(test -z "$(at 1 shadowverbs run --server 'rping -s' --stop-server -- ss -Hlun 2>/dev/null)"
              wired 1 -- ss -Hlun)sh",
      {"%eth0:4791"});
}

TEST_CASE("a connected QP takes packets from its peer's address alone") {
  on_lan(std::string(kConnected) + R"sh(
         echo "stranger: $(at 3 python3 "$STRANGER" read 192.0.2.1 $qpn $psn)"
         echo "peer: $(at 2 python3 "$STRANGER" read 192.0.2.1 $qpn $psn)")sh",
         {"stranger: no answer", "peer: opcode 0x11"}, 3);
}

TEST_CASE("--wire-peers keeps others out, both ways") {
  on_lan(R"sh(serve --wire-peers '192.0.2.2, 2001:db8::/64' 'rping -s -C 1'
              echo "outsider: $(at 3 python3 "$STRANGER" get 192.0.2.1)"
              ! wired 1 --wire-peers 192.0.2.2,2001:db8::/64 -- rping -c -a 192.0.2.3 || exit
              ! wired 1 -- true || exit
              wired 2 -- rping -c -C 1 -a 192.0.2.1)sh",
         {"outsider: no answer", "outside --wire-peers", "must give the same"}, 3);
}

TEST_CASE("a MAD that is not served is refused, and a DREQ for nothing is answered") {
  on_lan(R"sh(serve 'rping -s'
              at 2 python3 "$STRANGER" get 192.0.2.1
              at 2 python3 "$STRANGER" dreq 192.0.2.1)sh",
         {"method 0x81 status 0xc transaction 0x1234", "attribute 0x16 from 6 to 5"});
}

TEST_CASE("short, damaged and senseless packets are dropped and counted") {
  on_lan(R"sh(serve 'rping -s -C 3'
              at 2 python3 "$STRANGER" noise 192.0.2.1
              echo "errors: $(wired 1 -- cat /sys/class/infiniband/shadow0/ports/1/counters/port_rcv_errors)"
              wired 2 -- rping -c -V -C 3 -a 192.0.2.1)sh",
         {"errors: 600"});
}

TEST_CASE("QP numbers and keys follow neither from the seed nor from each other") {
  on_lan(R"sh(for round in 1 2; do
                pair 'ib_write_bw -F -x 1 -q 8 -n 5 --mr_per_qp' 'ib_write_bw -F -x 1 -q 8 -n 5 --mr_per_qp 192.0.2.1'
              done | grep '^ local address' >addresses
              for field in QPN RKey; do
                grep -o "$field 0x[0-9a-f]*" addresses | while read -r _ number; do
                  echo $((number - ${last:-0})); last=$number
                done | sort -u | wc -l | xargs test 12 -lt
              done)sh");
}

TEST_CASE("run and doctor say why an interface cannot be used") {
  const auto refused = [](const std::string& before, const std::string& interface,
                          const Words& texts) {
    on_lan(before + "; ! at 1 shadowverbs run --wire " + interface + " -- true", texts);
    on_lan(before + "; ! at 1 shadowverbs doctor --wire " + interface, texts);
  };
  refused(":", "eth9", {"network interface", "eth9", "eth0"});
  refused("at 1 ip link set eth0 mtu 300", "eth0", {"MTU of eth0 is 300", "352"});
  refused("at 1 ip link set eth0 down", "eth0", {"eth0 is down"});
  refused("serve --fabric other 'rping -s'", "eth0", {"UDP port 4791 is taken on eth0"});
}

TEST_CASE("what cannot go with a wire is refused") {
  on_lan(R"(for flags in '--hosts 2' '--profile iwarp' '--wire-peers 10.0.0.0/40'; do
              ! wired 1 $flags -- true || exit
            done
            ! shadowverbs run --wire-peers 10.0.0.1 -- true)",
         {"cannot have hosts", "cannot have an iWARP device", "--wire-peers: the prefix length",
          "needs --wire"});
}

}  // namespace
}  // namespace sv::test
