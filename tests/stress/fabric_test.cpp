// What needs a fabric of its own: to fill it, damage it, orphan it, or come to it as a stranger.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "effort.h"
#include "skip.h"
#include "support/expect.h"
#include "support/files.h"

namespace sv::stress {
namespace {

using namespace test;
namespace fs = std::filesystem;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Words kOwnNamespaces{"unshare", "--user",       "--map-root-user", "--pid",
                           "--fork",  "--kill-child", "--mount-proc"};

bool has_namespaces() { return run(kOwnNamespaces + Words{"true"}).status == 0; }

Words stress_case(const std::string& name) { return {STRESS, "--no-skip", "--test-case=" + name}; }

// A folder of fabrics that no other test uses.
struct Store {
  std::vector<fs::path> fabrics() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
      if (entry.path().filename() == "fabric") found.push_back(entry);
    }
    return found;
  }

  // In namespaces of its own, with the folder a new tmpfs of `size`.
  Words confined(const std::string& size, const Words& command) const {
    return kOwnNamespaces +
           shell(R"(mount -t tmpfs -o "size=$0" none "$SHADOWVERBS_TMPDIR" && exec "$@")") +
           Words{size} + command;
  }

  TempFolder folder;
  Launch launch{.timeout = std::chrono::seconds(amount(120, 1200)),
                .environment = {"SHADOWVERBS_TMPDIR=" + folder.path()}};
};

const std::string kOnePassed = "1 passed";

TEST_CASE_FIXTURE(Store, "a recycled PID") {
  SKIP_UNLESS(has_namespaces(), "user namespaces");
  expect(confined("64m", on_device(stress_case("*taken over a PID"))), 0, kOnePassed, launch);
}

TEST_CASE_FIXTURE(Store, "scribbling") {
  SKIP_UNLESS(has_namespaces(), "user namespaces");
  const uint64_t runs = amount(20, 1000);
  uint64_t crashes = 0;
  for (uint64_t index = 0; index < runs; ++index) {
    const Words seeded{"env", "STRESS_SEED=" + std::to_string(seed() * runs + index)};
    const Result result =
        run(confined("64m", seeded + on_device(stress_case("scribbling*"))), launch);
    INFO(result);
    // `run` reads the fabric too, so its status may be any.
    CHECK(result.printed("Status: SUCCESS"));
    CHECK(result.printed(kOnePassed));
    CHECK_FALSE(result.timed_out);
    crashes += result.printed("crashed") || result.status > 128 ? 1 : 0;
  }
  MESSAGE("a process crashed in ", crashes, " of ", runs, " runs");
}

TEST_CASE_FIXTURE(Store, "a full file system") {
  SKIP_UNLESS(has_namespaces(), "user namespaces");
  const Result result =
      expect(confined("8m", on_device(stress_case("*ENOMEM"))), 0, kOnePassed, launch);
  CHECK(result.printed("no room for"));
  expect(confined("64k", on_device({"true"})), 125, "no room for", launch);
}

TEST_CASE_FIXTURE(Store, "a program outlives a killed `shadowverbs`, and the next run clears up") {
  const Words script = shell(R"(echo started; env -u STRESS_SOAK "$@"; echo "ended with $?")");
  Process orphaned(on_device(script + Words{"sh"} + stress_case("one stream*")), launch);
  REQUIRE(orphaned.wait_for_output("started"));
  orphaned.signal(SIGKILL);
  for (int waited = 0; waited < kHangMs && !orphaned.so_far().printed("ended"); ++waited) {
    usleep(1000);
  }
  INFO(orphaned.so_far());
  CHECK(orphaned.so_far().printed(kOnePassed));
  CHECK(orphaned.so_far().printed("ended with 0"));
  CHECK(fabrics().size() == 1);
  expect(on_device({"true"}), 0, "", launch);
  CHECK(fabrics().empty());
}

TEST_CASE_FIXTURE(Store, "a fabric that another build made is refused by name") {
  Process other(on_device(shell("echo started; exec sleep 120"), {"--fabric", "lab"}), launch);
  REQUIRE(other.wait_for_output("started"));
  // Every release starts the file with its name, as this one does.
  std::fstream file(fabrics().at(0));
  std::string start(64, '\0');
  file.read(start.data(), static_cast<std::streamsize>(start.size()));
  file.seekp(static_cast<std::streamoff>(start.find("shadowverbs"))) << "shadowNOUNS" << std::flush;
  expect(on_device({"true"}, {"--fabric", "lab"}), 125, "was made by \"shadowNOUNS ", launch);
}

// Stock programs cannot load a sanitized provider, and a sanitizer's memory is not ours.
TEST_SUITE_BEGIN("stock");

TEST_CASE_FIXTURE(Store, "another user can neither read a fabric nor join it") {
  SKIP_UNLESS(geteuid() == 0, "root");
  const Words as_nobody{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  expect(on_device(as_nobody + shell(R"(cat "$SHADOWVERBS_FABRIC_DIR/fabric")")), 1,
         "Permission denied", launch);
  // Even root, whom no file mode stops, does not join.
  expect(on_device(shell(R"(chown 65534 "$SHADOWVERBS_FABRIC_DIR/fabric"; ! ibv_devinfo)")), 0,
         "is another user's", launch);
}

// The pages of libc, libnl and each provider that the machine has are not ours to keep down.
TEST_CASE_FIXTURE(Store,
                  "an idle process has under 4 MiB resident, beside the system's libraries") {
  Process idle(on_device(shell("echo $$; exec stdbuf -oL ibv_asyncwatch")), launch);
  REQUIRE(idle.wait_for_output("async event FD"));
  std::ifstream mappings("/proc/" + std::to_string(std::stoi(idle.so_far().out)) + "/smaps");
  uint64_t own = 0;
  uint64_t system = 0;
  bool is_system = false;
  for (std::string line; std::getline(mappings, line);) {
    const auto has = [&](const char* text) { return line.find(text) != std::string::npos; };
    if (line.find('-') < line.find(' ')) is_system = has(".so") && !has("shadowverbs");
    if (line.starts_with("Rss:")) (is_system ? system : own) += std::stoul(line.substr(4));
  }
  MESSAGE(own, " KiB, and ", system, " KiB of the system's libraries");
  CHECK(own > 0);
  CHECK(own < 4096);
}

TEST_CASE_FIXTURE(Store, "the stock tools fit in 64 MiB") {
  SKIP_UNLESS(has_namespaces(), "user namespaces");
  for (const Words& tool : std::vector<Words>{{"ibv_rc_pingpong", "-e", "-n", "20"},
                                              {"ibv_ud_pingpong", "-e", "-n", "20"},
                                              {"ibv_srq_pingpong", "-e", "-n", "20"},
                                              {"ib_send_lat", "-F", "-n", "20"},
                                              {"ib_send_bw", "-F", "-q", "16"},
                                              {"ib_write_bw", "-F", "-s", "8388608", "-n", "20"},
                                              {"ib_read_bw", "-F"}}) {
    std::string server;
    for (const std::string& word : tool) server += word + " ";
    expect(confined("64m", on_device(tool + Words{"-p", "{port}", "localhost"},
                                     {"--server", server + "-p {port}"})),
           0, "", launch);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::stress
