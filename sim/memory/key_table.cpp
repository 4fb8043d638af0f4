#include "sim/memory/key_table.h"

#include <algorithm>

#include "sim/memory/address_space.h"
#include "sim/os/error.h"
#include "sim/os/system.h"

namespace sv::sim {
namespace {

constexpr uint32_t kRemoteRights =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

void describe(KeyEntry& entry, hw::Key key, const Region& region) {
  entry.last_key = key.value();
  entry.pd = region.pd;
  entry.access = static_cast<uint16_t>(region.access);
  if ((region.access & IBV_ACCESS_RELAXED_ORDERING) != 0) entry.access |= KeyEntry::kRelaxed;
  entry.kind = region.kind;
  entry.iova = region.iova;
  entry.length = region.length;
  entry.address = region.address;
  entry.pin = region.pin;
  entry.registered_at = region.site;
  entry.deregistered_at = {};
}

}  // namespace

KeyTable::KeyTable(Arena& arena, ProcessId owner)
    : arena_(arena), record_(arena.fabric().process(owner)) {}

hw::Key KeyTable::add(const Region& region, bool reuses) {
  const std::lock_guard lock(mutex_);
  if (unused_.empty()) grow();
  const uint32_t index = unused_.front();
  unused_.pop_front();
  KeyEntry& entry = chunks_[(index - key_base(record_)) / KeyChunk::kEntries % chunks_.size()]
                        ->entries[(index - key_base(record_)) % KeyChunk::kEntries];
  // On the same memory, the same key would make a stale one good again.
  const bool is_same = reuses && entry.last_key != 0 &&
                       !Range{entry.iova, entry.iova + entry.length}.overlaps(
                           {region.iova, region.iova + region.length});
  const uint64_t step = arena_.fabric().has_wire() ? 1 + os::random_bits() % UINT8_MAX : 1;
  const hw::Key key(index,
                    static_cast<uint8_t>(hw::Key(entry.last_key).tag() + (is_same ? 0 : step)));
  describe(entry, key, region);
  entry.scattered = false;
  if (!entry.is_window()) entry.key = key.value();
  return key;
}

void KeyTable::grow() {
  if (chunks_.size() == record_.key_chunks.size()) refuse(ENOMEM, "the key table is full");
  const auto first = static_cast<uint32_t>(key_base(record_) + chunks_.size() * KeyChunk::kEntries);
  chunks_.emplace_back(arena_);
  record_.key_chunks[chunks_.size() - 1] = chunks_.back().ref();
  for (uint32_t index = 0; index < KeyChunk::kEntries; ++index) unused_.push_back(first + index);
  if (arena_.fabric().has_wire()) std::shuffle(unused_.begin(), unused_.end(), os::RandomBits());
}

void KeyTable::invalidate(hw::Key key, Frame site) {
  const std::lock_guard lock(mutex_);
  if (KeyEntry* entry = find(key)) {
    entry->deregistered_at = site;
    entry->key = 0;
  }
}

void KeyTable::redefine(hw::Key key, const Region& region) {
  const std::lock_guard lock(mutex_);
  if (KeyEntry* entry = find(key)) {
    describe(*entry, key, region);
    entry->key = key.value();
  }
}

void KeyTable::remove(hw::Key key, bool goes_next) {
  const std::lock_guard lock(mutex_);
  if (KeyEntry* entry = find(key))
    entry->key = entry->pd = 0;  // so that a late bind finds no window
  forget_binding(key.index());
  goes_next ? unused_.push_front(key.index()) : unused_.push_back(key.index());
}

bool KeyTable::has_windows(hw::Key region) {
  const std::lock_guard lock(mutex_);
  // A peer may have ended the window, and cannot tell this map.
  for (auto binding = windows_of_region_.lower_bound({region.value(), 0});
       binding != windows_of_region_.end() && binding->first == region.value(); ++binding) {
    if (find(hw::Key(binding->second, 0))->key != 0) return true;
  }
  return false;
}

void KeyTable::forget_binding(uint32_t window) {
  if (const auto binding = region_of_window_.extract(window))
    windows_of_region_.erase({binding.mapped(), window});
}

std::optional<Reason> KeyTable::unbind_for(const hw::WindowBinding& binding, uint32_t pd) {
  const std::lock_guard lock(mutex_);
  KeyEntry* window = find(binding.window);
  if (window == nullptr || !window->is_window() || window->pd != pd) {
    return Reason{"the window is freed, or of another protection domain than the QP's"};
  }
  if ((window->kind == KeyKind::window_1) != binding.by_verb) {
    return Reason{"a type 1 window is bound by ibv_bind_mw, and a type 2 one by a WR"};
  }
  if (window->kind == KeyKind::window_2 && window->key != 0) {
    return Reason{"a type 2 window must be invalidated before it is bound again"};
  }
  window->key = 0;
  return std::nullopt;
}

std::optional<Reason> KeyTable::bind(const hw::WindowBinding& binding, uint32_t pd, hw::Qpn qpn) {
  const std::lock_guard lock(mutex_);
  KeyEntry& window = *find(binding.window);
  if (binding.length == 0) {
    if (window.kind == KeyKind::window_1) return std::nullopt;
    return Reason{"a type 2 window cannot be bound with a length of 0"};
  }
  const bool writes = (binding.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
  const bool zero_based = (binding.access & IBV_ACCESS_ZERO_BASED) != 0;
  const Access access{binding.region, binding.address, binding.length,
                      writes ? uint32_t{IBV_ACCESS_LOCAL_WRITE} : 0, pd};
  const KeyEntry* region = find(binding.region);
  if (check(region, access) != Denial::none) return explain_denial(region, access);
  if ((region->access & IBV_ACCESS_MW_BIND) == 0) {
    return Reason{"the region was registered without IBV_ACCESS_MW_BIND",
                  {Related{{"region registered"}, region->registered_at}}};
  }
  if (zero_based && window.kind == KeyKind::window_1) {
    return Reason{"a type 1 window cannot be zero-based"};
  }
  describe(window, binding.window,
           {.kind = window.kind,
            .pd = pd,
            .access = binding.access & kRemoteRights,
            .iova = zero_based ? 0 : binding.address,
            .length = binding.length,
            .address = address_of(*region, access),
            .pin = region->pin});
  window.qpn = qpn;
  forget_binding(binding.window.index());
  region_of_window_.emplace(binding.window.index(), binding.region.value());
  windows_of_region_.emplace(binding.region.value(), binding.window.index());
  window.key = binding.window.value();
  return std::nullopt;
}

std::optional<Reason> invalidate_window(KeyEntry* entry, hw::Key key, uint32_t pd,
                                        std::optional<hw::Qpn> qpn) {
  const auto reason = [&](std::string_view cause) {
    return Reason{concat("the key to invalidate, ", Hex{key.value()}, ", ", cause)};
  };
  if (entry == nullptr || entry->last_key != key.value()) return reason("is unknown");
  if (entry->kind != KeyKind::window_2) return reason("is not that of a type 2 window");
  if (entry->pd != pd) return reason("is of another protection domain");
  if (entry->key == 0) return reason("is already invalid");
  if (qpn && entry->qpn != *qpn) return reason("is bound to another QP");
  // We may have been stopped since the look, and the entry may be another key's by now.
  uint32_t valid = key.value();
  entry->key.compare_exchange_strong(valid, 0);
  return std::nullopt;
}

}  // namespace sv::sim
