#include "sim/memory/unmapped.h"

#include "sim/log/notes.h"
#include "sim/os/mappings.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

// Asking the kernel costs more than a small message does. But munmap takes longer than this, so a
// thread that comes back to the same buffer sooner has not unmapped it in between.
constexpr Duration kTooSoonToUnmap = std::chrono::nanoseconds(700);

struct LastLook {
  uint64_t first_page = 0;
  uint64_t last_page = 0;
  Time when{};
};

}  // namespace

std::optional<Reason> find_unmapped(Fabric& fabric, ProcessId self, uint32_t qp,
                                    const iovec& buffer, Frame registered_at) {
  thread_local LastLook last;
  const auto address = reinterpret_cast<uint64_t>(buffer.iov_base);
  const LastLook look{address >> 12, (address + buffer.iov_len - 1) >> 12, os::monotonic_time()};
  if (look.first_page == last.first_page && look.last_page == last.last_page &&
      look.when - std::exchange(last.when, look.when) < kTooSoonToUnmap &&
      fabric.config().allows(Allowance::quick_reuse)) {
    return std::nullopt;
  }
  if (address == 0 || os::is_mapped(address, buffer.iov_len)) {
    last = {look.first_page, look.last_page, os::monotonic_time()};
    return std::nullopt;
  }
  last = {};
  Reason reason{concat("the ", buffer.iov_len, " bytes at ", Hex{address},
                       " are registered, but no longer mapped")};
  if (registered_at) reason.related[0] = {{"region registered"}, registered_at};
  report_unmapped(fabric, self, qp, reason);
  return reason;
}

void report_unmapped(Fabric& fabric, ProcessId owner, uint32_t qp, const Reason& reason) {
  if (!fabric.records(Recording::checks)) return;
  note(fabric,
       {.kind = NoteKind::finding,
        .owner = owner,
        .qp = qp,
        .check = Check::region_unmapped,
        .site = reason.related[0].frame,
        .related = reason.related},
       concat("work is in flight on memory that has gone: ", reason.text));
}

}  // namespace sv::sim
