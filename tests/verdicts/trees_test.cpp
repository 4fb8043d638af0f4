// Runs of many processes: who they are, and what becomes of them.
#include <csignal>

#include "tools/report/formats/files.h"
#include "wayward.h"

namespace sv::test {
namespace {

bool all_have_ended(const std::string& list) {
  const Words pids = lines_after("\n" + read_file(list), "\n");
  return pids.size() > 1 && std::ranges::all_of(pids, [](const std::string& pid) {
           return pid.empty() || kill(std::stoi(pid), 0) != 0;
         });
}

Words failing_cqs(const std::string& match) {
  return {"--trace", R"({"version": 1, "faults": [{"on": "call", "do": "errno", "errno": "ENOMEM",
      "match": {"verb": "ibv_create_cq")" +
                         match + "}}]}"};
}

TEST_SUITE_BEGIN("trees");

TEST_CASE("a search leaves no process and no folder") {
  const TempFolder folder;
  const TempFolder scratch;
  expect(shadowverbs(Words{"explore", "--verb", "ibv_create_cq", "--timeout", "60", "--"} +
                     wayward("leaves_child")),
         0, "no bug",
         {.environment = {"TMPDIR=" + scratch.path(), "SHADOWVERBS_TMPDIR=" + scratch.path()},
          .folder = folder.path()});
  CHECK(all_have_ended(folder / "children"));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch.path())) {
    CHECK_MESSAGE((!entry.is_directory() || entry.path().parent_path() == scratch.path()),
                  entry.path().string());
    CHECK(!entry.path().filename().string().starts_with("shadowverbs-explore"));
  }
}

TEST_CASE("nor does one that is interrupted or killed") {
  for (const int number : {SIGTERM, SIGKILL}) {
    const TempFolder folder;
    const TempFolder scratch;
    Process search(shadowverbs(Words{"explore", "--"} +
                               shell("setsid sleep 1000 & echo $! >new; mv new children; wait")),
                   {.environment = {"TMPDIR=" + scratch.path()}, .folder = folder.path()});
    REQUIRE(search.wait_until([&] { return std::filesystem::exists(folder / "children"); }));
    search.signal(number);
    CHECK(Process({"sleep", "60"}).wait_until([&] {
      return all_have_ended(folder / "children") && std::filesystem::is_empty(scratch.path());
    }));
  }
}

TEST_CASE("a daemon keeps its device after the run has ended") {
  const TempFolder folder;
  const Launch there{.environment = {"SHADOWVERBS_TMPDIR=" + folder.path()},
                     .folder = folder.path()};
  const std::string daemon = folder.write(
      "daemon", "until [ -e go ]; do sleep 0.02; done; ibv_devinfo -l >new; mv new seen");
  expect(on_device(shell("setsid sh " + daemon + " >/dev/null 2>&1 &")), 0, "", there);
  expect(on_device({"true"}), 0, "", there);
  folder.write("go", "");
  REQUIRE(Process({"sleep", "60"}).wait_until([&] {
    return std::filesystem::exists(folder / "seen");
  }));
  CHECK(occurrences(read_file(folder / "seen"), "shadow0") == 1);
}

TEST_CASE("a daemon can be the server") {
  expect(on_device({"rping", "-c", "-a", "127.0.0.1", "-C", "1", "-v"},
                   {"--server", "setsid sh -c 'sleep 0.2; rping -s -a 127.0.0.1 -C 1' &"}),
         0, "[client] ping data");
}

TEST_CASE("a process is named and matched by its launcher's rank") {
  for (const std::string variables : {"OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "SLURM_PROCID=",
                                      "SLURM_PROCID=0 WORLD_SIZE=8 RANK="}) {
    const std::string program = line_of(wayward("recovers"));
    const Result result = expect(on_device(shell(variables + "6 " + program + "&& echo first && " +
                                                 variables + "7 " + program),
                                           failing_cqs(R"(, "rank": 7)")),
                                 1, "in wayward, rank 7; injected");
    CHECK(result.out == "first\n");
  }
}

TEST_CASE("a run prints its own errors, and not those of another on its fabric") {
  const TempFolder folder;
  const Launch there{.environment = {"SHADOWVERBS_TMPDIR=" + folder.path()},
                     .folder = folder.path()};
  Process bystander(on_device(shell(line_of(wayward("nothing")) +
                                    "; echo up; until [ -e go ]; do sleep 0.02; done; exit 3"),
                              {"--fabric", "lab"}),
                    there);
  REQUIRE(bystander.wait_for_output("up"));
  expect(on_device(wayward("probes"), {"--fabric", "lab"}), 3, "ibv_create_cq failed", there);
  folder.write("go", "");
  CHECK(!bystander.wait().printed("ibv_create_cq"));
}

TEST_CASE("a probe that the program got over is not offered as the cause") {
  const TempFolder folder;
  expect(on_device(wayward("probes"), {"--report", folder / "run.json"}), 3, "the program went on");
  CHECK(tools::load_report(folder / "run.json").cause.empty());
}

}  // namespace
}  // namespace sv::test
