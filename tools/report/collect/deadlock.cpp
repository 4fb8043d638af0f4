#include "tools/report/collect/deadlock.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>

#include <csignal>

#include "sim/os/system.h"
#include "sim/os/text.h"
#include "sim/process/process.h"
#include "tools/report/collect/inner_descriptors.h"

namespace sv::tools {
namespace {

using Use = InnerDescriptors::Use;

// The device notices at its next tick what a death has left it to do.
constexpr uint64_t kTicksAwaited = 3;

bool polls_only_inner(const Task& task, InnerDescriptors& inner) {
  constexpr uint64_t kMost = 1 << 16;
  std::vector<pollfd> entries(std::min(task.arguments[1], kMost));
  const auto bytes = static_cast<ssize_t>(task.arguments[1] * sizeof(pollfd));
  const sim::os::Descriptor memory =
      sim::os::open(sim::concat("/proc/", task.id, "/mem"), O_RDONLY);
  return !entries.empty() && entries.size() < kMost &&
         pread(memory.get(), entries.data(), bytes, static_cast<off_t>(task.arguments[0])) ==
             bytes &&
         std::ranges::all_of(entries, [&](const pollfd& entry) {
           return entry.fd < 0 || inner.has(task.id, entry.fd, Use::poll);
         });
}

bool sleeps_for_good(const Task& task, InnerDescriptors& inner) {
  const auto argument = [&](size_t index) { return static_cast<int>(task.arguments[index]); };
  switch (task.call) {
    case SYS_futex: {
      const int operation = argument(1) & FUTEX_CMD_MASK;
      return task.arguments[3] == 0 && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
                                        operation == FUTEX_LOCK_PI);
    }
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
      return inner.has(task.process, argument(0), Use::read);
#ifdef SYS_poll
    case SYS_poll:
      return argument(2) < 0 && polls_only_inner(task, inner);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
      return argument(3) < 0 && inner.has(task.process, argument(0), Use::poll);
    case SYS_ppoll:
      return task.arguments[2] == 0 && polls_only_inner(task, inner);
    default:
      return task.waits_for_child();
  }
}

}  // namespace

bool DeadlockWatch::is_quiet() const {
  const sim::Fabric& fabric = origin_.fabric;
  bool owes = fabric.has_wire();  // another machine may send at any time
  fabric.for_each_process([&](sim::ProcessId id) {
    owes = owes || (fabric.is_alive(id) && fabric.process(id).next_deadline.load() != sim::kNever);
  });
  return !owes;
}

bool DeadlockWatch::can_be_woken(std::span<const pid_t> tree) const {
  const std::vector<const sim::LifeRecord*> lives = origin_.lives();
  // The device's thread tells of an alarm. Elsewhere one is assumed if it would be noticed.
  const auto has_timer = [&](const Task& task) {
    const auto life =
        std::ranges::find(lives, task.process, [](const auto* each) { return each->pid.load(); });
    const bool is_told = life != lives.end() &&
                         std::ranges::count(device_threads_, task.process, &Task::process) != 0;
    const bool has_alarm =
        is_told ? (*life)->has_alarm.load() : (task.signals >> (SIGALRM - 1) & 1) != 0;
    return has_alarm ||
           !sim::os::read_file(sim::concat("/proc/", task.process, "/timers")).value_or("").empty();
  };
  InnerDescriptors inner(tree, origin_.fabric.folder());
  return std::ranges::any_of(sleepers_, [&](const Task& task) {
    return !sleeps_for_good(task, inner) || has_timer(task);
  });
}

bool DeadlockWatch::is_deadlocked(std::span<const pid_t> tree) {
  std::vector<Task> sleepers;
  std::vector<Task> device_threads;
  for (const pid_t process : tree) {
    for (Task& task : tasks_of(process)) {
      if (!task.is_the_devices() && task.state != 'S') {
        sleepers_.clear();
        return false;
      }
      (task.is_the_devices() ? device_threads : sleepers).push_back(std::move(task));
    }
  }
  const std::chrono::nanoseconds now = sim::os::monotonic_time();
  if (sleepers.empty() || sleepers != sleepers_ || !is_quiet()) {
    sleepers_ = std::move(sleepers);
    device_threads_ = std::move(device_threads);
    since_ = now;
    return false;
  }
  const bool have_ticked = std::ranges::equal(
      device_threads_, device_threads, [](const Task& before, const Task& after) {
        return after.sleeps >= before.sleeps + kTicksAwaited;
      });
  return have_ticked && now - since_ >= kTicksAwaited * sim::Process::kTick && !can_be_woken(tree);
}

}  // namespace sv::tools
