#include "sim/memory/pin.h"

#include "sim/log/freedoms.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

constexpr auto kReleaseNames = std::to_array<std::string_view>(
    {"munmap", "madvise", "mmap with MAP_FIXED", "mremap", "shmdt", "brk", "free", "realloc"});

void raise_to(std::atomic<uint64_t>& value, uint64_t least) {
  for (uint64_t seen = value; seen < least && !value.compare_exchange_weak(seen, least);) {
  }
}

std::string_view user_of(const Access& access) {
  switch (access.rights) {
    case IBV_ACCESS_REMOTE_READ:
      return "a peer's READ";
    case IBV_ACCESS_REMOTE_WRITE:
      return "a peer's WRITE";
    case IBV_ACCESS_REMOTE_ATOMIC:
      return "a peer's atomic";
    case IBV_ACCESS_LOCAL_WRITE:
      return "data that arrives";
    default:
      return "a send WR";
  }
}

}  // namespace

void Bounds::widen(Range by) {
  raise_to(first_inverted, ~by.first);
  raise_to(end, by.end);
}

iovec pinned_piece(Fabric& fabric, const KeyEntry& entry, const Access& access) {
  Pin& pin = fabric.at(entry.pin);
  uint64_t address = address_of(entry, access);
  const Range bytes{address, address + access.length};
  if ((access.rights & ~IBV_ACCESS_REMOTE_READ) != 0) {
    pin.written.widen(bytes);
    if (access.is_remote()) pin.written_remotely.widen(bytes);
  }
  if (Pin::Gap* gap = pin.gap_in(bytes)) {
    if (!gap->is_reported) report_use_of_gap(fabric, entry, *gap, bytes, user_of(access), 0, {});
    address += pin.displacement;
  }
  return {reinterpret_cast<void*>(address), access.length};
}

void report_use_of_gap(Fabric& fabric, const KeyEntry& entry, Pin::Gap& gap, Range bytes,
                       std::string_view user, uint32_t qp, Frame site) {
  gap.is_reported = true;
  const ProcessId owner = fabric.at(entry.pin).owner;
  const std::string text =
      concat(user, " uses ", counted(bytes.length(), "byte"), " at ", Hex{bytes.first},
             " with key ", Hex{entry.last_key}, ", but ",
             kReleaseNames[static_cast<size_t>(gap.call) % kReleaseNames.size()],
             " has released that memory since it was registered: the device still has the old "
             "pages, and the program does not");
  if (!fabric.records(Recording::checks))
    return note_freedom(fabric, owner, qp, &Behaviour::pin_pages, text, entry.registered_at);
  note(fabric,
       {.kind = NoteKind::finding,
        .owner = owner,
        .qp = qp,
        .with_stack = !site,
        .check = Check::region_unmapped,
        .site = site,
        .related = {Related{{entry.is_window() ? "window bound" : "region registered"},
                            entry.registered_at},
                    Related{{"memory released"}, gap.site}}},
       text);
}

}  // namespace sv::sim
