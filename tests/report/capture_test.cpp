// The capture, as tshark reads it.
#include "programs.h"
#include "skip.h"

namespace sv::test {
namespace {

// One line for each packet that passes the filter.
std::string fields(const std::string& file, const std::string& filter, const Words& names) {
  Words command{"tshark", "-n",   "-r", file,     "-o", "ip.check_checksum:TRUE",
                "-Y",     filter, "-T", "fields", "-E", "separator=/s"};
  for (const std::string& name : names) command.insert(command.end(), {"-e", name});
  const Result result = run(command);
  INFO(result);
  REQUIRE(result.status == 0);
  return result.out;
}

TEST_SUITE("pcap") {
  TEST_CASE("each kind of RC packet is dissected as RoCEv2") {
    SKIP_UNLESS(is_installed("tshark"), "tshark");
    const TempFolder folder;
    const std::string file = folder / "run.pcap";
    REQUIRE(run(on_device(traffic({"opcodes"}), {"--pcap", file})).status == 0);

    CHECK(fields(file, "udp.dstport == 4791",
                 {"infiniband.bth.opcode", "infiniband.bth.psn", "frame.len"}) ==
          "5 0 70\n17 0 62\n"                          // SEND with immediate, and its ACK
          "6 1 1098\n7 2 1082\n8 3 510\n17 3 62\n"     // a WRITE of three packets
          "12 4 74\n13 4 1086\n14 5 1082\n15 6 514\n"  // a READ of three
          "19 7 86\n18 7 70\n"                         // compare and swap
          "10 8 138\n17 8 62\n");                      // the refused WRITE
    CHECK(fields(file, "infiniband.bth.se == 1", {"frame.number"}).empty());
    CHECK(fields(file, "infiniband.aeth", {"infiniband.aeth.msn"}) == "1\n2\n3\n3\n4\n4\n");
    CHECK(fields(file, "_ws.malformed || _ws.short || _ws.expert || ip.checksum.status != 1",
                 {"frame.number"})
              .empty());
    CHECK(fields(file, "infiniband.immdt == 01:02:03:04 && frame contains \"hello\"",
                 {"frame.number"}) == "1\n");
    CHECK(fields(file, "infiniband.reth", {"infiniband.reth.dmalen"}) == "2500\n2500\n64\n");
    CHECK(fields(file, "infiniband.atomiceth",
                 {"infiniband.atomiceth.cmpdt", "infiniband.atomiceth.swapdt"}) == "7 9\n");
    CHECK(fields(file, "infiniband.aeth.syndrome == 0x62", {"frame.number"}) == "14\n");
  }

  TEST_CASE("a multicast is one packet, with a group's addresses") {
    SKIP_UNLESS(is_installed("tshark"), "tshark");
    const TempFolder folder;
    const std::string file = folder / "run.pcap";
    REQUIRE(run(on_device({"mckey", "-m", "239.1.2.3", "-b", "127.0.0.1", "-C", "1", "-s", "-o"},
                          {"--pcap", file}))
                .status == 0);
    CHECK(fields(file, "!_ws.expert", {"eth.dst", "ip.dst", "infiniband.bth.destqp"}) ==
          "01:00:5e:00:00:01 239.0.0.1 0xffffff\n");
  }

  TEST_CASE("datagrams between two processes have a DETH, and an address for each") {
    SKIP_UNLESS(is_installed("tshark"), "tshark");
    const TempFolder folder;
    const std::string file = folder / "run.pcap";
    const Result result =
        run(on_device({"ibv_ud_pingpong", "-n", "1", "-p", "{port}", "localhost"},
                      {"--pcap", file, "--server", "ibv_ud_pingpong -n 1 -p {port}"}));
    INFO(result);
    REQUIRE(result.status == 0);
    CHECK(fields(file, "infiniband.deth.q_key == 0x11111111",
                 {"infiniband.bth.opcode", "ip.src", "ip.dst"}) ==
          "100 10.0.0.2 10.0.0.1\n100 10.0.0.1 10.0.0.2\n");
  }
}

}  // namespace
}  // namespace sv::test
