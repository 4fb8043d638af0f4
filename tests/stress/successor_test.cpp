// A sender is stopped in mid-send. Its target's region, or the target itself, then makes way for
// other memory at the same address, which the sender must leave alone once it is continued.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "fixture/pair.h"
#include "fixture/peer_process.h"
#include "memory.h"
#include "require.h"

namespace sv::stress {
namespace {

using namespace fixture;

// Free in every position-independent program, with or without a sanitizer.
constexpr uint64_t kPlace = 0x10000000;
constexpr uint32_t kBytes = 4096;

[[noreturn]] void become_squatter(const Line& line) {
  execl(SQUATTER, "squatter", std::to_string(dup(line.descriptor())).c_str(),
        std::to_string(kPlace).c_str(), std::to_string(kBytes).c_str(), nullptr);
  _exit(127);
}

// Writes until a WRITE fails, and tells that status.
bool write_on(const Line& line) {
  const Endpoint own({.bytes = kBytes});
  line.tell(own.qp.number());
  own.qp.connect(line.hear<uint32_t>(), kImpatient);
  Wr write = Wr::write(0, own.buffer.whole(), line.hear<Remote>());
  constexpr int kEnoughToMap = 100;
  for (int count = 1;; ++count) {
    ibv_wc wc{};
    ibv_send_wr* bad = nullptr;
    must(ibv_post_send(own.qp.get(), write.get(), &bad), "ibv_post_send");
    await("a completion", [&] { return ibv_poll_cq(own.send_cq.get(), 1, &wc) == 1; });
    if (count == kEnoughToMap) line.signal();
    if (wc.status == IBV_WC_SUCCESS) continue;
    line.tell(wc.status);
    return true;
  }
}

struct Target {
  Target(const Line& line, uint32_t sender, bool is_shared)
      : file(is_shared ? std::make_unique<SharedFile>(memory, F_SEAL_SHRINK) : nullptr) {
    require(memory.address() == kPlace, "the address is taken");
    own_end.qp.connect(sender);
    line.tell(own_end.qp.number());
    line.tell(Remote{kPlace, region->rkey});
  }

  Mapping memory{kBytes, MAP_PRIVATE, kPlace};
  std::unique_ptr<SharedFile> file;
  Endpoint own_end;
  Handle<ibv_mr> region = own(ibv_reg_mr(own_end.device.pd(), memory.data(), kBytes, kAllAccess));
};

// `successor` runs in the target once the sender is stopped, and signals when the memory has its
// new use. `take_over` may replace the target by another process, which then does so.
template <class Successor, class TakeOver>
void race(ibv_wc_status status, Successor successor, TakeOver take_over) {
  Dice dice(0);
  for (uint64_t left = amount(40, 1000); left > 0; --left) {
    PeerProcess sender(write_on);
    const auto number = sender.line().hear<uint32_t>();
    std::optional<PeerProcess> target([&](const Line& line) {
      Target own(line, number, left % 2 == 0);
      line.await();
      return successor(own, line);
    });
    sender.line().tell(target->line().hear<uint32_t>());
    sender.line().tell(target->line().hear<Remote>());
    sender.line().await();
    usleep(dice.below(500));
    sender.stop();
    target->line().signal();
    take_over(target);
    target->line().await();
    sender.resume();
    REQUIRE(sender.line().hear<ibv_wc_status>() == status);
    target->line().signal();
    REQUIRE(target->succeeds());
    REQUIRE(sender.succeeds());
  }
}

void stay(std::optional<PeerProcess>& /*target*/) {}

TEST_CASE("no write reaches memory that was deregistered" * doctest::test_suite("successors")) {
  const auto deregister = [](Target& own, const Line& line) {
    own.region.reset();
    std::fill_n(own.memory.data(), kBytes, 0);
    line.signal();
    line.await();
    return std::count(own.memory.data(), own.memory.data() + kBytes, 0) == kBytes;
  };
  race(IBV_WC_REM_ACCESS_ERR, deregister, stay);
}

TEST_CASE("no write reaches a process that has called exec" * doctest::test_suite("successors")) {
  race(
      IBV_WC_RETRY_EXC_ERR, [](Target&, const Line& line) -> bool { become_squatter(line); }, stay);
}

// Run by fabric_test, in a PID namespace of its own.
TEST_CASE("no write reaches a process that has taken over a PID" * doctest::skip()) {
  REQUIRE(getppid() == 1);
  const auto tell_pid = [](Target&, const Line& line) {
    line.tell(getpid());
    return pause() == 0;
  };
  race(IBV_WC_RETRY_EXC_ERR, tell_pid, [](std::optional<PeerProcess>& target) {
    const auto pid = target->line().hear<pid_t>();
    target->kill();
    // The kernel frees a PID a moment after its process has been waited for.
    await("the PID", [&] {
      std::ofstream("/proc/sys/kernel/ns_last_pid") << pid - 1;
      target.emplace([](const Line& line) -> bool {
        line.tell(getpid());
        become_squatter(line);
      });
      return target->line().hear<pid_t>() == pid;
    });
  });
}

}  // namespace
}  // namespace sv::stress
