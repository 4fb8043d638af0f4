#include "sim/memory/arena.h"

#include <bit>

#include "sim/os/error.h"

namespace sv::sim {
namespace {

constexpr uint64_t kGranule = 2 * kCacheLine;
constexpr uint64_t kLargestSmall = kExtentBytes / 4;
constexpr uint64_t kCommitStep = 32 << 10;
constexpr uint64_t kPageBytes = 4096;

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
    const uint64_t size = round_up(bytes, kPageBytes);
    const uint64_t offset = take_pages(size);
    try {
      fabric_.commit(fabric_.address_of(offset), size);
    } catch (const Error&) {
      give_back_pages(offset, size);
      throw;
    }
    return {offset, size, era_};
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
  if (block.bytes > kLargestSmall) return give_back_pages(block.offset, block.bytes);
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

// Large blocks share extents too, or one of just over 64 KiB would take up four times its size.
uint64_t Arena::take_pages(uint64_t bytes) {
  auto run = std::ranges::find_if(spare_pages_, [&](auto next) { return next.second >= bytes; });
  if (run == spare_pages_.end()) {
    run = add_spare_pages(claim_extents(extents_for(bytes)), extents_for(bytes) * kExtentBytes);
  }
  auto node = spare_pages_.extract(run);
  const uint64_t offset = std::exchange(node.key(), node.key() + bytes);
  if ((node.mapped() -= bytes) != 0) spare_pages_.insert(std::move(node));
  return offset;
}

Arena::Runs::iterator Arena::add_spare_pages(uint64_t offset, uint64_t bytes) {
  if (const auto after = spare_pages_.extract(offset + bytes)) bytes += after.mapped();
  const auto run = spare_pages_.emplace(offset, bytes).first;
  if (run == spare_pages_.begin()) return run;
  const auto before = std::prev(run);
  if (before->first + before->second != offset) return run;
  before->second += bytes;
  spare_pages_.erase(run);
  return before;
}

void Arena::give_back_pages(uint64_t offset, uint64_t bytes) {
  fabric_.discard(fabric_.address_of(offset), bytes);
  const auto run = add_spare_pages(offset, bytes);
  const uint64_t start = run->first;
  const uint64_t end = start + run->second;
  const uint64_t first = round_up(start, kExtentBytes);
  const uint64_t last = end / kExtentBytes * kExtentBytes;
  if (first >= last) return;
  spare_pages_.erase(run);
  for (uint64_t extent = first; extent < last; extent += kExtentBytes) {
    fabric_.header().extent_owners[extent / kExtentBytes] = ProcessId{};
  }
  if (start < first) spare_pages_[start] = first - start;
  if (last < end) spare_pages_[last] = end - last;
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
  const auto held = std::ranges::count_if(owners, [](auto& owner) { return bool{owner.load()}; });
  refuse(ENOMEM, "the fabric has no room for ", count * kExtentBytes >> 10,
         " KiB in one piece: its processes hold ", held * kExtentBytes >> 20, " MiB of its ",
         kFabricBytes >> 30, " GiB of queue memory");
}

}  // namespace sv::sim
