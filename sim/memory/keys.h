// Memory keys as the device sees them: what a region or a window allows, and checking an access.
#pragma once

#include <sys/uio.h>

#include <string>

#include "hardware/formats.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

enum class KeyKind : uint8_t { region, on_demand_region, null_region, window_1, window_2 };

struct Pin;

struct alignas(kCacheLine) KeyEntry {
  static constexpr uint16_t kRelaxed = 1 << 15;  // in `access`, for IBV_ACCESS_RELAXED_ORDERING

  std::atomic<uint32_t> key;  // 0 unless valid; the rest changes only then
  uint32_t last_key;          // kept after it has gone, with the frames, to explain a stale key
  uint32_t pd;
  hw::Qpn qpn;  // that a type 2 window is bound to
  uint16_t access;
  KeyKind kind;
  std::atomic<bool> scattered;  // a receive into it has been scattered to a CQE
  Ref<Pin> pin;                 // if its pages are pinned
  uint64_t iova;
  uint64_t length;
  uint64_t address;
  Frame registered_at;
  Frame deregistered_at;

  bool is_window() const { return kind >= KeyKind::window_1; }
};

struct KeyChunk {
  static constexpr uint32_t kEntries = 256;
  std::array<KeyEntry, kEntries> entries;
};

// Indexes are offset by a salt, so that one process's keys are not valid in the next by chance.
inline uint32_t key_base(const ProcessRecord& process) { return 1 + process.key_salt % 0xe00000; }

inline KeyEntry* entry_of(const Fabric& fabric, const ProcessRecord& process, hw::Key key) {
  const uint32_t index = key.index() - key_base(process);
  if (index / KeyChunk::kEntries >= process.key_chunks.size()) return nullptr;
  const Ref<KeyChunk> chunk = process.key_chunks[index / KeyChunk::kEntries];
  return chunk ? &fabric.at(chunk).entries[index % KeyChunk::kEntries] : nullptr;
}

struct Access {
  hw::Key key;
  uint64_t address;
  uint64_t length;
  uint32_t rights;  // 0 to read locally
  uint32_t pd;
  hw::Qpn qpn;

  bool is_remote() const { return rights > IBV_ACCESS_LOCAL_WRITE; }
};

enum class Denial : uint8_t { none, key, window_as_lkey, pd, qp, rights, range };

inline Denial check(const KeyEntry* entry, const Access& access) {
  if (entry == nullptr || entry->key.load(std::memory_order_acquire) != access.key.value()) {
    return Denial::key;
  }
  if (entry->is_window() && !access.is_remote()) return Denial::window_as_lkey;
  if (entry->pd != access.pd) return Denial::pd;
  if (entry->kind == KeyKind::window_2 && entry->qpn != access.qpn) return Denial::qp;
  if ((entry->access & access.rights) != access.rights) return Denial::rights;
  if (access.address < entry->iova || access.length > entry->length ||
      access.address - entry->iova > entry->length - access.length) {
    return Denial::range;
  }
  return Denial::none;
}

// These are for an access that has passed. The first is where the program has the bytes.
inline uint64_t address_of(const KeyEntry& entry, const Access& access) {
  return entry.address + (access.address - entry.iova);
}

iovec null_piece(const Access& access);
iovec pinned_piece(Fabric& fabric, const KeyEntry& entry, const Access& access);

// Where the device has them. A null region is read as zeros and written nowhere.
inline iovec translate(Fabric& fabric, const KeyEntry& entry, const Access& access) {
  if (entry.kind == KeyKind::null_region) [[unlikely]]
    return null_piece(access);
  if (entry.pin) [[unlikely]]
    return pinned_piece(fabric, entry, access);
  return {reinterpret_cast<void*>(address_of(entry, access)), access.length};
}

Reason explain_denial(const KeyEntry* entry, const Access& access);

}  // namespace sv::sim
