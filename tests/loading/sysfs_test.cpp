// sysfs, as scripts read it.
#include "skip.h"
#include "support/expect.h"

namespace sv::test {
namespace {

const std::string kPort = "/sys/class/infiniband/shadow0/ports/1";

TEST_CASE("the shell's tools work on literal paths") {
  const Result result = expect(
      on_device(shell("ls /sys/class/infiniband; ls -lR /sys/class/infiniband/ /dev/infiniband "
                      ">/dev/null; echo /sys/class/infiniband/*/ports/*; realpath " +
                      kPort + "/..; test -c /dev/infiniband/rdma_cm")),
      0, "", {.unprivileged = true});
  CHECK(result.out == "shadow0\n" + kPort + "\n/sys/class/infiniband/shadow0/ports\n");
  CHECK(result.err == "");
}

TEST_CASE("Python works on literal paths") {
  SKIP_UNLESS(is_installed("python3"), "python3");
  expect(on_device({"python3", "-c",
                    "import glob, os, pathlib\n"
                    "path, = glob.glob('/sys/class/infiniband/*/ports/1/state')\n"
                    "print(os.path.realpath(path), pathlib.Path(path).read_text())"}),
         0, kPort + "/state 4: ACTIVE");
}

TEST_CASE("a port's state is live, however the file is reached") {
  const std::string trace =
      R"({"version": 1, "faults": [{"on": "time", "at": "0s", "do": "port_down"}]})";
  for (const std::string& script :
       {"cat " + kPort + "/state", "cd " + kPort + "; cat state",
        std::string("cd /sys/class; cat infiniband/shadow0/ports/1/state"),
        "cd " + kPort + "/gids; cat ../state", "grep -rh --include=state . " + kPort,
        "read -r line <" + kPort + "/state; echo \"$line\"",
        std::string("cat \"$SYSFS_PATH\"/class/infiniband/*/ports/1/state")}) {
    expect(on_device(shell(script), {"--trace", trace}), 0, "1: DOWN\n");
  }
}

TEST_CASE("counters count the traffic") {
  const std::string counter = "cat " + kPort + "/counters/port_xmit_data";
  const std::string pingpong = "ibv_rc_pingpong -s 400 -n 10 -p {port}";
  // Each side sends 4,000 bytes, and the counter is in words of four.
  const Result result =
      expect(on_device(shell(counter + "; " + pingpong + " localhost >/dev/null; " + counter),
                       {"--server", pingpong + " >/dev/null"}),
             0);
  CHECK(result.out == "[client] 0\n[client] 2000\n");
}

TEST_CASE("the rdma command lists devices and links") {
  SKIP_UNLESS(is_installed("rdma"), "rdma");
  const Words trace{"--trace", R"({"version": 1, "devices": [{"name": "first", "ports": 2},
      {"name": "second", "profile": "roce", "behaviour": {"copy_on_fork": false}}]})"};
  expect(on_device({"rdma", "dev"}, trace), 0, "1: second: node_type ca fw 1.0.0");
  const Result links = expect(on_device({"rdma", "link"}, trace), 0, "link first/2 subnet_prefix");
  CHECK(links.printed("link second/1 state ACTIVE physical_state LINK_UP netdev lo"));
  expect(on_device({"rdma", "system"}, trace), 0, "copy-on-fork off");
  expect(on_device({"rdma", "system"}), 0, "copy-on-fork on");
}

TEST_CASE("each device and port of a trace is there, in order") {
  const std::string trace = R"({"version": 1, "devices": [
      {"name": "first", "ports": 2}, {"name": "second", "profile": "roce"}, {"name": "third"}]})";
  const Result result =
      expect(on_device(shell("ibv_devices | awk 'NR > 2 {print $1}'; cd /sys/class/infiniband; "
                             "ls first/ports; cat second/ports/1/gid_attrs/*/0"),
                       {"--trace", trace}),
             0);
  CHECK(result.out == "first\nsecond\nthird\n1\n2\nlo\nRoCE v2\n");
}

}  // namespace
}  // namespace sv::test
