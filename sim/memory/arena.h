// A process's share of the fabric's memory. All its book-keeping is private, so a process that is
// killed leaves nothing half done: the reaper just takes its extents back.
#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim {

class Arena {
 public:
  struct Block {
    uint64_t offset = 0;
    uint64_t bytes = 0;
    uint64_t era = 0;
  };

  Arena(Fabric& fabric, ProcessId owner) : fabric_(fabric), owner_(owner) {}

  Fabric& fabric() const { return fabric_; }

  // Zeroed and committed, on a pair of cache lines. Throws ENOMEM.
  Block allocate(size_t bytes);
  void free(const Block& block) noexcept;

  // A stopped accessor may still write to any block that exists now: none is used again until
  // lift_quarantine(), which does nothing if `still_needed` says so.
  void quarantine();
  template <class Predicate>
  void lift_quarantine(Predicate still_needed) {
    const std::lock_guard lock(mutex_);
    if (safe_era_ == 0 || still_needed()) return;
    safe_era_ = 0;
    for (const Block& block : std::exchange(quarantined_, {})) recycle(block);
  }

 private:
  using Runs = std::map<uint64_t, uint64_t>;  // lengths, by offset

  uint64_t claim_extents(size_t count);
  uint64_t take_pages(uint64_t bytes);
  Runs::iterator add_spare_pages(uint64_t offset, uint64_t bytes);
  void give_back_pages(uint64_t offset, uint64_t bytes);
  uint64_t carve(uint64_t bytes);
  void recycle(const Block& block);

  Fabric& fabric_;
  const ProcessId owner_;
  std::mutex mutex_;
  std::map<uint64_t, std::vector<uint64_t>> free_by_size_;
  Runs spare_pages_;   // in the extents of large blocks
  uint64_t next_ = 0;  // these three lie in the extent that small blocks are carved from
  uint64_t committed_ = 0;
  uint64_t end_ = 0;
  uint64_t era_ = 0;
  uint64_t safe_era_ = 0;
  std::vector<Block> quarantined_;
};

// Owns a T in an arena, with room after it if `bytes` says so. Before it goes, make it unreachable
// and call Process::synchronize().
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(Arena& arena, size_t bytes = sizeof(T))
      : arena_(&arena),
        block_(arena.allocate(bytes)),
        object_(reinterpret_cast<T*>(arena.fabric().address_of(block_.offset))) {}
  Shared(Shared&& other) noexcept { swap(other); }
  Shared& operator=(Shared other) noexcept {
    swap(other);
    return *this;
  }
  ~Shared() {
    if (object_ != nullptr) arena_->free(block_);
  }

  explicit operator bool() const { return object_ != nullptr; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }
  Ref<T> ref() const { return Ref<T>(block_.offset); }

 private:
  void swap(Shared& other) noexcept {
    std::swap(arena_, other.arena_);
    std::swap(block_, other.block_);
    std::swap(object_, other.object_);
  }

  Arena* arena_ = nullptr;
  Arena::Block block_;
  T* object_ = nullptr;
};

}  // namespace sv::sim
