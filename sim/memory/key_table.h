// The owner's side of memory keys: making and ending regions and windows. After anything that
// ends a key, Process::synchronize() waits for the accesses that had already passed their check.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "sim/memory/arena.h"
#include "sim/memory/keys.h"

namespace sv::sim {

struct Region {
  KeyKind kind = KeyKind::region;
  uint32_t pd = 0;
  uint32_t access = 0;
  uint64_t iova = 0;
  uint64_t length = 0;
  uint64_t address = 0;
  Frame site;
  Ref<Pin> pin;
};

class KeyTable {
 public:
  KeyTable(Arena& arena, ProcessId owner);

  KeyEntry* find(hw::Key key) const { return entry_of(arena_.fabric(), record_, key); }

  // A window starts out unbound.
  hw::Key add(const Region& region, bool reuses = false);
  void invalidate(hw::Key key, Frame site);
  // These two are for a key that is invalid, and has been waited for.
  void redefine(hw::Key key, const Region& region);
  void remove(hw::Key key, bool goes_next = false);

  bool has_windows(hw::Key region);

  // The local WRs. They give a reason if they fail.
  std::optional<Reason> unbind_for(const hw::WindowBinding& binding, uint32_t pd);
  std::optional<Reason> bind(const hw::WindowBinding& binding, uint32_t pd, hw::Qpn qpn);

 private:
  void grow();
  void forget_binding(uint32_t window);

  Arena& arena_;
  ProcessRecord& record_;
  std::mutex mutex_;
  std::vector<Shared<KeyChunk>> chunks_;
  std::deque<uint32_t> unused_;  // oldest first, so that a stale key stays recognisable
  std::map<uint32_t, uint32_t> region_of_window_;              // by the window's index
  std::set<std::pair<uint32_t, uint32_t>> windows_of_region_;  // the same pairs, turned round
};

// Ends a type 2 window, as LOCAL_INV and SEND_WITH_INV do. `qpn` is given for the remote form.
std::optional<Reason> invalidate_window(KeyEntry* entry, hw::Key key, uint32_t pd,
                                        std::optional<hw::Qpn> qpn);

}  // namespace sv::sim
