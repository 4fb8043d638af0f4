#include "lab.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("topology");

const Words kServer{"--trace", trace_with(R"("hosts": 2, "devices": [
  {"pci": "0000:c0:01.0/0000:c1:00.0", "numa_node": 1, "link": {"speed": "NDR", "width": "4X"}},
  {"link": {"speed": "SDR", "width": "1X"}}])")};

TEST_CASE("sysfs and verbs say what the trace does") {
  CHECK(output_in(kServer, R"(
    realpath /sys/class/infiniband/shadow0/device
    cd /sys/class/infiniband
    cat shadow0/device/numa_node shadow0/device/../class */ports/1/rate
    ls /sys/bus/pci/devices/0000:c1:00.0/infiniband
    ibv_devinfo -v -d shadow1 | grep -o '1X\|2.5 Gbps')") ==
        "/sys/devices/pci0000:c0/0000:c0:01.0/0000:c1:00.0\n1\n0x060400\n"
        "400 Gb/sec (4X NDR)\n2.5 Gb/sec (1X SDR)\nshadow0\n1X\n2.5 Gbps\n");
}

TEST_CASE("ibstat shows each host its own ports") {
  SKIP_UNLESS(is_installed("ibstat"), "ibstat");
  CHECK(output_in(kServer, R"(on node2 ibstat | grep -o 'Rate.*'
    for host in node1 node2; do on $host ibstat; done | grep 'Base lid' | sort -u | wc -l)") ==
        "Rate: 400\nRate: 2.5\n4\n");
}

TEST_CASE("hwloc finds the device behind its bridge") {
  SKIP_UNLESS(is_installed("hwloc-info"), "hwloc");
  const std::string found = output_in(kServer, "hwloc-info --ancestors os=shadow0");
  CAPTURE(found);
  CHECK(found.find("0000:c1:00.0") != std::string::npos);
  CHECK(found.find("0000:c0:01.0") != std::string::npos);
}

TEST_CASE("a full queue loses packets, and RC sends them again") {
  const std::string trace = trace_with(R"("hosts": [
    {"devices": [{"link": {"rate": "100Mb/s", "queue": "16KiB"}}]}, "node2"])");
  const std::string program = "ib_write_bw -F -n 10 -s 8192 -q 8 -p {port}";
  const Result result = run_pair({"--trace", trace}, program, program + R"( {server}
    test $(on node1 cat /sys/class/infiniband/shadow0/ports/1/counters/port_rcv_errors) -gt 0)");
  INFO(result);
  CHECK(result.status == 0);
}

TEST_CASE("a memfd stands in for a dma-buf, if the device is asked to take one") {
  const std::string program = build_path("tests/cluster/dma_buffer");
  CHECK(output_in({"--check", "--trace",
                   trace_with(R"("devices": [{"capabilities": {"dmabuf": true}}])")},
                  program) == "it holds a tensor\n");
  CHECK(in_cluster({}, program).printed("Operation not supported"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::test
