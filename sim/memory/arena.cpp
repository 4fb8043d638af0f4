#include "sim/memory/arena.h"

#include <bit>

#include "sim/os/error.h"

namespace sv::sim {
namespace {

constexpr uint64_t kGranule = 2 * kCacheLine;
constexpr uint64_t kLargestSmall = kExtentBytes / 4;
constexpr uint64_t kCommitStep = 32 << 10;

constexpr uint64_t round_up(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

// Eight sizes to each doubling keep both the waste and the number of free lists small.
uint64_t size_class(uint64_t bytes) {
  return round_up(bytes, std::max(kGranule, std::bit_floor(bytes) / 8));
}

size_t extents_for(uint64_t bytes) { return round_up(bytes, kExtentBytes) / kExtentBytes; }

}  // namespace

Arena::Block Arena::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > kLargestSmall) {
    const uint64_t offset = claim_extents(extents_for(bytes));
    try {
      fabric_.commit(fabric_.address_of(offset), bytes);
    } catch (const Error&) {
      release_extents(offset, extents_for(bytes));
      throw;
    }
    return {offset, bytes, era_};
  }
  const uint64_t size = size_class(bytes);
  std::vector<uint64_t>& unused = free_by_size_[size];
  if (unused.empty()) return {carve(size), size, era_};
  const uint64_t offset = unused.back();
  unused.pop_back();
  std::memset(fabric_.address_of(offset), 0, size);
  return {offset, size, era_};
}

void Arena::free(const Block& block) noexcept try {
  const std::lock_guard lock(mutex_);
  if (block.era < safe_era_) return quarantined_.push_back(block);
  recycle(block);
} catch (const std::bad_alloc&) {
  // The block stays ours until the process ends.
}

void Arena::quarantine() {
  const std::lock_guard lock(mutex_);
  safe_era_ = ++era_;
}

void Arena::recycle(const Block& block) {
  if (block.bytes > kLargestSmall) return release_extents(block.offset, extents_for(block.bytes));
  free_by_size_[block.bytes].push_back(block.offset);
}

uint64_t Arena::carve(uint64_t bytes) {
  if (next_ + bytes > end_) {
    next_ = committed_ = claim_extents(1);
    end_ = next_ + kExtentBytes;
  }
  if (next_ + bytes > committed_) {
    const uint64_t reach = round_up(next_ + bytes, kCommitStep);
    fabric_.commit(fabric_.address_of(committed_), reach - committed_);
    committed_ = reach;
  }
  return std::exchange(next_, next_ + bytes);
}

uint64_t Arena::claim_extents(size_t count) {
  auto& owners = fabric_.header().extent_owners;
  size_t run = 0;
  for (size_t extent = kFirstExtent; extent + 1 < owners.size(); ++extent) {
    ProcessId nobody;
    if (!owners[extent].load() && owners[extent].compare_exchange_strong(nobody, owner_)) {
      if (++run == count) return (extent + 1 - count) * kExtentBytes;
      continue;
    }
    for (; run > 0; --run) owners[extent - run] = ProcessId{};
  }
  for (; run > 0; --run) owners[owners.size() - 1 - run] = ProcessId{};
  refuse(ENOMEM, "the fabric's ", kFabricBytes >> 30, " GiB of queue memory are used up");
}

void Arena::release_extents(uint64_t offset, size_t count) {
  fabric_.discard(fabric_.address_of(offset), count * kExtentBytes);
  for (size_t index = 0; index < count; ++index) {
    fabric_.header().extent_owners[offset / kExtentBytes + index] = ProcessId{};
  }
}

}  // namespace sv::sim
