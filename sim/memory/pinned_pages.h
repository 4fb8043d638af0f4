// Pinning, with no help from the kernel: just before the program lets go of registered pages, they
// are moved aside, and the region's Pin says where to.
//
// The functions at the end are called from inside allocators, so they allocate nothing.
#pragma once

#include <boost/intrusive/set_hook.hpp>

#include "sim/memory/arena.h"
#include "sim/memory/pin.h"

namespace sv::sim {

// One region's. Before it goes, end the key and call Process::synchronize().
class PinnedPages : public boost::intrusive::set_base_hook<> {
 public:
  PinnedPages(Arena& arena, ProcessId owner, Range pages);
  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;
  ~PinnedPages();

  Ref<Pin> ref() const { return pin_.ref(); }

 private:
  friend class PinTable;
  struct Store;

  const Shared<Pin> pin_;
  const Range pages_;
  uint64_t serial_ = 0;
  Store* store_ = nullptr;
};

// How many regions this process has ever pinned. A forked child starts at 0.
const std::atomic<uint64_t>& pins_made();

// Before the call.
void keep_pages(Range pages, Release call);

// After a call that could not be foreseen, for the regions among the first `pins`. Their bytes are
// copied from `copy`, or are lost if that is 0.
void note_pages_gone(Range pages, Release call, uint64_t pins, uint64_t copy);

// False if the device has surely never written there, in that way, through a pinned region.
bool may_have_written(Range bytes, Bounds Pin::*way);

}  // namespace sv::sim
