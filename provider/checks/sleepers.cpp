#include "provider/checks/sleepers.h"

#include <sys/epoll.h>

#include <cstring>

#include "provider/checks/finding.h"
#include "provider/kernel/file_table.h"
#include "provider/verbs/core/channel.h"
#include "sim/log/stack.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

namespace os = sim::os;

constexpr sim::Duration kLongSleep = std::chrono::seconds(1);

struct Sleep {
  int epoll;
  bool has_others;  // than these, which may be ours
  size_t count;
  std::array<int, 16> descriptors;
  sim::Frame site;
};

// A thread keeps its place until it ends.
struct Sleeper {
  std::atomic<int32_t> thread;
  std::atomic<int64_t> since;  // 0 while it is awake, or once it has been judged
  Sleep sleep;
};

constinit std::array<Sleeper, 64> sleepers{};
constinit std::atomic<sim::Fabric*> watching;

Sleeper* own_place() {
  const int32_t thread = gettid();
  for (Sleeper& each : sleepers) {
    if (each.thread.load(std::memory_order_relaxed) == thread) return &each;
  }
  for (Sleeper& each : sleepers) {
    if (int32_t nobody = 0; each.thread.compare_exchange_strong(nobody, thread)) return &each;
  }
  return nullptr;
}

void add(Sleep& sleep, int descriptor, bool reads) {
  if (reads && may_be_attached(descriptor) && sleep.count < sleep.descriptors.size()) {
    sleep.descriptors[sleep.count++] = descriptor;
  } else if (descriptor >= 0) {
    sleep.has_others = true;
  }
}

// A line is "tfd: DESCRIPTOR events: HEX ...".
void add_members(Sleep& sleep) {
  const std::string text =
      os::read_file(sim::concat("/proc/thread-self/fdinfo/", sleep.epoll)).value_or("");
  for (size_t at = text.find("tfd:"); at != std::string::npos; at = text.find("tfd:", at + 1)) {
    char* rest = nullptr;
    const auto descriptor = static_cast<int>(std::strtol(text.c_str() + at + 4, &rest, 10));
    const char* const events = std::strchr(rest, ':');
    add(sleep, descriptor,
        events != nullptr && (std::strtoul(events + 1, nullptr, 16) & EPOLLIN) != 0);
  }
}

// With other descriptors to wake it, a thread may well leave a channel unarmed.
std::optional<WaitMistake> mistake_in(Sleep sleep) {
  if (sleep.epoll >= 0) add_members(sleep);
  std::vector<ArmingHistory> histories;
  for (const int descriptor : std::span(sleep.descriptors).first(sleep.count)) {
    const auto channel = std::dynamic_pointer_cast<Channel>(find_file(descriptor));
    if (!channel || channel->kind() != Channel::Kind::completion || channel->is_inherited()) {
      sleep.has_others = true;
      continue;
    }
    std::ranges::copy(channel->histories(), std::back_inserter(histories));
  }
  return find_wait_mistake(histories, sleep.epoll >= 0 ? "epoll_wait" : "poll", sleep.has_others);
}

void judge_sleepers(sim::Process& process) {
  const int64_t now = os::monotonic_time().count();
  for (Sleeper& each : sleepers) {
    int64_t since = each.since;
    if (since == 0 || now - since < kLongSleep.count()) continue;
    const Sleep sleep = each.sleep;
    // It may have been cancelled in its sleep.
    const bool sleeps = each.since == since && os::thread_state(getpid(), each.thread) == 'S';
    const auto mistake = sleeps ? mistake_in(sleep) : std::nullopt;
    if (each.since.compare_exchange_strong(since, 0) && mistake)
      report_at(process, mistake->check, 0, sleep.site, mistake->text);
  }
  if (std::ranges::count(sleepers, 0, [](const Sleeper& each) { return each.thread.load(); }) != 0)
    return;
  for (Sleeper& each : sleepers) {
    if (os::call(SYS_tgkill, getpid(), each.thread.load(), 0) == -ESRCH) each.thread = 0;
  }
}

}  // namespace

std::shared_ptr<sim::Process::Hook> watch_sleepers(sim::Process& process) {
  watching = &process.fabric();
  return process.add_hook([&process] { judge_sleepers(process); });
}

std::atomic<int64_t>* note_sleep(const pollfd* descriptors, nfds_t count, int epoll) {
  sim::Fabric* const fabric = watching;
  if (fabric == nullptr || (epoll < 0 && descriptors == nullptr)) return nullptr;
  const os::ErrnoKeeper keeper;
  Sleep sleep{epoll};
  for (const pollfd& each : std::span(descriptors, count))
    add(sleep, each.fd, (each.events & POLLIN) != 0);
  Sleeper* const place = epoll >= 0 || sleep.count != 0 ? own_place() : nullptr;
  if (place == nullptr) return nullptr;
  sleep.site = sim::calling_site_and_callers(*fabric);
  place->since = 0;
  place->sleep = sleep;
  place->since = os::monotonic_time().count();
  return &place->since;
}

}  // namespace sv::provider
