// Threads of several processes connect, use every opcode and part, over and over, while processes
// are killed, stopped and replaced.
#include <doctest/doctest.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <optional>

#include "fixture/device.h"
#include "fixture/peer_process.h"
#include "memory.h"
#include "require.h"
#include "storm/plan.h"
#include "storm/worker.h"

namespace sv::stress {
namespace {

using namespace fixture;

void call_exec(int /*signal*/) { execl("/bin/true", "true", nullptr); }

class Storm {
 public:
  explicit Storm(bool has_stops = false) {
    board_->has_stops = has_stops;
    noise_pool();
    board_->lossy = std::getenv("STRESS_LOSSY") != nullptr;
    for (uint32_t index = 0; index < kProcesses; ++index) start(index);
  }

  // Until each process but one has seen so many more rounds through.
  void await_rounds(uint64_t count, uint32_t except = kProcesses) {
    for (uint32_t index = 0; index < kProcesses; ++index)
      targets_[index] = rounds_of(index) + count;
    for (uint32_t index = 0; index < kProcesses; ++index) {
      while (index != except && rounds_of(index) < targets_[index]) {
        const uint64_t before = rounds_of(index);
        await("a round", [&] {
          pause_for(1);
          require_none_has_ended();
          return rounds_of(index) != before;
        });
      }
    }
  }

  // Now and then the victim is still starting.
  uint32_t choose_victim() {
    if (dice_.one_in(2)) await_rounds(1);
    usleep(dice_.below(20'000));
    require_none_has_ended();
    return dice_.below(kProcesses);
  }

  void replace(uint32_t index, bool by_exec) {
    Board::Process& process = board_->processes[index];
    ++process.life;
    if (by_exec) {
      kill(process.pid, SIGUSR1);
      require(workers_[index]->succeeds(), "a worker failed");
    } else {
      workers_[index]->kill();
    }
    ++process.life;
    start(index);
  }

  void stop_for_a_while(uint32_t index) {
    workers_[index]->stop();
    await_rounds(2, index);
    workers_[index]->resume();
  }

  void end() {
    await_rounds(3);
    board_->ending = true;
    uint64_t rounds = 0;
    for (uint32_t index = 0; index < kProcesses; ++index) {
      CHECK(workers_[index]->succeeds());
      rounds += rounds_of(index);
    }
    MESSAGE((rounds / 2), " whole rounds, ", board_->completions.load(), " completions, ",
            deaths_seen(), " of them RETRY_EXC_ERR from a dead peer");
    check_resources_came_back();
  }

  uint64_t deaths_seen() const { return board_->deaths_seen; }

 private:
  void start(uint32_t index) {
    workers_[index].emplace([&](const Line& line) {
      std::signal(SIGUSR1, call_exec);
      board_->processes[index].pid = getpid();
      line.signal();
      work_through_storm(*board_, index);
      return true;
    });
    workers_[index]->line().await();
  }

  uint64_t rounds_of(uint32_t index) const { return board_->processes[index].whole_rounds; }

  void require_none_has_ended() const {
    for (const auto& worker : workers_) {
      require(!readable(worker->line().descriptor(), 0), "a worker has failed or crashed");
    }
  }

  void check_resources_came_back() const {
    // A slot of the process table keeps its record, and the file a page where it last ended.
    constexpr uint64_t kKeptBytes = 1 << 20;
    static_cast<void>(Device());
    CHECK(fabric_bytes() <= bytes_before_ + kKeptBytes);
    const auto folder = std::filesystem::path(fabric_file()).parent_path();
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      CHECK_MESSAGE(!entry.is_fifo(), entry.path().string());
    }
  }

  const uint64_t bytes_before_ = fabric_bytes();
  Dice dice_{0};
  Common<Board> board_;
  std::array<std::optional<PeerProcess>, kProcesses> workers_;
  std::array<uint64_t, kProcesses> targets_{};
};

TEST_SUITE_BEGIN("storm");

TEST_CASE_FIXTURE(Storm, "undisturbed") {
  await_rounds(amount(60, 10'000));
  end();
}

TEST_CASE_FIXTURE(Storm, "with SIGKILL") {
  for (uint64_t left = amount(25, 1000); left > 0; --left) replace(choose_victim(), false);
  end();
  CHECK(deaths_seen() > 0);
}

TEST_CASE_FIXTURE(Storm, "with exec") {
  for (uint64_t left = amount(10, 300); left > 0; --left) replace(choose_victim(), true);
  end();
  CHECK(deaths_seen() > 0);
}

TEST_CASE("with SIGSTOP") {
  Storm storm(true);
  for (uint64_t left = amount(15, 1000); left > 0; --left) {
    storm.stop_for_a_while(storm.choose_victim());
  }
  storm.end();
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::stress
