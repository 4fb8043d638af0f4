// Making, sharing and clearing away fabrics.
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

namespace fs = std::filesystem;

const Words kPrintGuid{"cat", "/sys/class/infiniband/shadow0/node_guid"};
const std::string kTrace =
    R"({"version": 1, "faults": [{"name": "idle", "on": "wr", "do": "qp_error"}]})";

// A folder of fabrics that no other test uses.
struct Store {
  Words fabrics() const {
    Words found;
    for (const auto& entry : fs::directory_iterator(user_folder())) {
      if (entry.is_directory()) found.push_back(entry.path().filename());
    }
    return found;
  }
  std::string user_folder() const { return fs::directory_iterator(folder.path())->path(); }
  Result start(const Words& command, const Words& options = {}) const {
    return run(on_device(command, options), launch);
  }

  TempFolder folder;
  Launch launch{.environment = {"SHADOWVERBS_TMPDIR=" + folder.path(),
                                "PATH=" + build_path("bin") + ":/usr/bin:/bin"}};
};

// A run that prints its device's GUID, and stays until it is ended.
class Stay : public Process {
 public:
  Stay(const Store& store, const Words& options)
      : Process(on_device(shell("trap 'exit 0' TERM; cat " + kPrintGuid[1] +
                                "; while :; do sleep 0.02; done"),
                          options),
                store.launch) {
    REQUIRE(wait_for_output("\n"));
  }
  Result end(int number = SIGTERM) {
    signal(number);
    return wait();
  }
};

TEST_CASE_FIXTURE(Store, "each run has a private fabric, which goes with it") {
  Stay first(*this, {});
  CHECK(start(kPrintGuid).out != first.so_far().out);
  CHECK(start(shell("stat -c %a \"$SHADOWVERBS_FABRIC_DIR\" \"$SHADOWVERBS_FABRIC_DIR/..\"")).out ==
        "700\n700\n");
  CHECK(fabrics().size() == 1);
  CHECK(first.end().status == 0);
  CHECK(start({"no-such-program"}).status == 127);
  CHECK(fabrics().empty());
}

TEST_CASE_FIXTURE(Store,
                  "a narrow umask is the command's, and harms neither this run nor the next") {
  launch.unprivileged = true;
  for (const std::string mask : {"0177", "0777", "0022"}) {
    expect(shell("umask " + mask + "; shadowverbs run -- sh -c 'ibv_devinfo >/dev/null && umask'"),
           0, mask, launch);
  }
}

TEST_CASE_FIXTURE(Store, "runs share a named fabric, and the last to leave judges its rules") {
  const Words options{"--fabric", "lab", "--trace", kTrace};
  Stay first(*this, options);
  const Result second = start(kPrintGuid, options);
  CHECK(second.status == 0);
  CHECK(second.out == first.so_far().out);
  const Result last = first.end();
  INFO(last);
  CHECK(last.status == 66);
  CHECK(last.err.find("never fired") == last.err.rfind("never fired"));
  CHECK(fabrics().empty());
}

TEST_CASE_FIXTURE(Store, "a run may join without asking for devices, but not ask for others") {
  Stay first(*this, {"--fabric", "lab", "--profile", "roce"});
  const Words print_layer{"cat", "/sys/class/infiniband/shadow0/ports/1/link_layer"};
  CHECK(start(print_layer, {"--fabric", "lab"}).out == "Ethernet\n");
  CHECK(start(print_layer, {"--fabric", "lab", "--profile", "roce"}).status == 0);
  expect(on_device({"true"}, {"--fabric", "lab", "--profile", "default"}), 125, "different devices",
         launch);
  expect(on_device({"true"}, {"--fabric", "lab", "--seed", "5"}), 0, "keeps the seed", launch);
  CHECK(first.end().status == 0);
}

TEST_CASE_FIXTURE(Store, "many runs can come and go on one name at once") {
  expect(shell("for i in $(seq 30); do shadowverbs run --fabric lab -- ibv_devices & done | "
               "grep -c shadow0"),
         0, "30\n", launch);
  CHECK(fabrics().empty());
}

TEST_CASE_FIXTURE(Store, "the fabric of a killed run is removed later, and its rules with it") {
  Stay(*this, {"--fabric", "lab", "--trace", kTrace}).end(SIGKILL);
  CHECK(fabrics() == Words{"lab"});
  CHECK(start({"true"}, {"--fabric", "lab"}).status == 0);
  Stay(*this, {}).end(SIGKILL);
  CHECK(start({"true"}).status == 0);
  CHECK(fabrics().empty());
}

TEST_CASE_FIXTURE(Store,
                  "a fabric stays while a program that outlived its run has the device open") {
  Process orphaned(on_device({"stdbuf", "-oL", "ibv_asyncwatch"}, {"--fabric", "lab"}), launch);
  REQUIRE(orphaned.wait_for_output("async event FD"));
  orphaned.signal(SIGKILL);
  orphaned.wait_until([&] { return !orphaned.running(); });
  CHECK(start({"true"}).status == 0);
  CHECK(fabrics() == Words{"lab"});
}

TEST_CASE_FIXTURE(Store, "a folder of fabrics that is not private is refused") {
  REQUIRE(start({"true"}).status == 0);
  const std::string own = user_folder();
  SUBCASE("open to others") { chmod(own.c_str(), 0755); }
  SUBCASE("a link") {
    fs::rename(own, folder / "elsewhere");
    fs::create_symlink(folder / "elsewhere", own);
  }
  expect(on_device({"true"}), 125, "must be a folder of your own with mode 0700", launch);
  expect(shadowverbs({"doctor"}), 1, "SHADOWVERBS_TMPDIR", launch);
}

TEST_CASE_FIXTURE(Store, "env gives a shell a fabric until it is unset") {
  expect(shell(R"sh(eval "$(shadowverbs env --profile roce)"
                    shadowverbs run -- true
                    cat /sys/class/infiniband/shadow0/ports/1/link_layer)sh"),
         0, "Ethernet\n", launch);
  CHECK(fabrics() == Words{"default"});
  expect(shell(R"sh(eval "$(shadowverbs env)"; ibv_devinfo)sh"), 0, "Ethernet", launch);
  expect(shell(R"sh(env $(shadowverbs env --format plain --profile default) ibv_devinfo)sh"), 0,
         "InfiniBand", launch);
  expect(shell(R"sh(before=$(env)
                    eval "$(shadowverbs env)"
                    eval "$(shadowverbs env --unset)"
                    test "$(env)" = "$before")sh"),
         0, "", launch);
  CHECK(fabrics().empty());
}

TEST_CASE_FIXTURE(Store, "a run on a kept fabric is judged, and takes only its own rules away") {
  expect(shadowverbs({"env", "--fabric", "k", "--trace", "packet-loss"}), 0, "", launch);
  for (int round = 0; round < 2; ++round) {
    expect(on_device({"true"}, {"--fabric", "k", "--trace", "registration-fails"}), 66,
           "never fired", launch);
  }
  expect(on_device({"true"}, {"--fabric", "k"}), 0, "", launch);
  expect(shadowverbs({"env", "--fabric", "k"}), 0, "already has 1 rule armed", launch);
  expect(shell(R"sh(eval "$(shadowverbs env --fabric k)"
                    shadowverbs env --unset
                    shadowverbs doctor --here)sh"),
         1, "has been removed", launch);
}

}  // namespace
}  // namespace sv::test
