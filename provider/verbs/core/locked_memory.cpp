#include "provider/verbs/core/locked_memory.h"

#include <sys/resource.h>

#include <bit>

#include "provider/checks/finding.h"
#include "provider/verbs/core/context.h"
#include "sim/log/stack.h"
#include "sim/memory/address_space.h"
#include "sim/os/error.h"

namespace sv::provider {
namespace {

constexpr uint64_t kUsualLimit = 8 << 20;
constexpr uint64_t kEntryBytes = 64;

struct Account {
  std::atomic<uint64_t> bytes;
  std::atomic<bool> is_noted;
  std::atomic<uint64_t> largest;
  std::atomic<sim::Frame> largest_site;
};

// A forked child has locked nothing.
Account& account() {
  static constinit Account own{};
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { new (&own) Account{}; });
  return own;
}

uint64_t limit_of(const Context& context) {
  const uint64_t setting = context.config().limits.memlock;
  rlimit limit{};
  return setting == sim::kAsRlimit && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur
                                                                             : setting;
}

std::string in_kib(uint64_t bytes) { return sim::concat(bytes >> 10, " KiB"); }

void watch_peak(sim::Process& process, uint64_t bytes, uint64_t total) {
  Account& own = account();
  if (bytes > own.largest) {
    own.largest = bytes;
    own.largest_site = sim::calling_site_and_callers(process.fabric());
  }
  if (total <= kUsualLimit || own.is_noted.exchange(true)) return;
  report_here(process, sim::Check::locked_memory, 0,
              sim::concat("with this call the process locks ", in_kib(total),
                          ", and RLIMIT_MEMLOCK is usually ", in_kib(kUsualLimit),
                          "; its largest share is ", in_kib(own.largest)),
              {sim::Related{{"largest share locked"},
                            own.largest > bytes ? own.largest_site.load() : sim::Frame{}}});
}

}  // namespace

LockedMemory::LockedMemory(const Object& owner, uint64_t bytes) : LockedMemory() {
  const uint64_t limit = limit_of(owner.context());
  if (limit == 0) sim::refuse(EPERM, "the process may lock no memory (memlock)");
  bytes_ = sim::Range{0, bytes}.whole_pages().end;
  const uint64_t total = account().bytes += bytes_;
  if (total > limit) {
    sim::refuse(ENOMEM, "it locks ", in_kib(bytes_), ", the process has locked ",
                in_kib(total - bytes_), ", and the limit is ", in_kib(limit), " (memlock)");
  }
  if (owner.fabric().records(sim::Recording::checks)) watch_peak(owner.process(), bytes_, total);
}

LockedMemory::~LockedMemory() {
  if (bytes_ != 0) account().bytes -= bytes_;
}

uint64_t cq_ring_bytes(uint32_t entries) { return std::bit_ceil(entries + 1) * kEntryBytes; }

uint64_t send_ring_bytes(uint32_t wrs) { return std::bit_ceil(wrs) * kEntryBytes; }

uint64_t receive_ring_bytes(uint32_t wrs, uint32_t sges) {
  return std::bit_ceil(wrs) * std::bit_ceil(sges * sizeof(ibv_sge));
}

}  // namespace sv::provider
