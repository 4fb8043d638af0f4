#include "provider/checks/buffer.h"

#include "sim/memory/unmapped.h"
#include "sim/process/peer_access.h"

namespace sv::provider {

Buffer::Buffer(sim::Process& process, uint32_t pd, const ibv_sge& sge, uint32_t rights)
    : process_(process) {
  const sim::Access access{hw::Key(sge.lkey), sge.addr, sge.length, rights, pd};
  const sim::KeyEntry* entry = process.keys().find(access.key);
  if (sge.length == 0 || sim::check(entry, access) != sim::Denial::none ||
      entry->kind != sim::KeyKind::region)
    return;
  entry_ = entry;
  range_.first = sim::address_of(*entry, access);
  range_.end = range_.first + sge.length;
}

void Buffer::check_held(std::string_view user, uint32_t qp, sim::Frame site) const {
  if (sim::Pin::Gap* found = gap())
    sim::report_use_of_gap(process_.fabric(), *entry_, *found, range_, user, qp, site);
}

// Empty if it has gone. The caller's access keeps ibv_dereg_mr from returning meanwhile.
std::span<std::byte> Buffer::bytes() const {
  const iovec piece{reinterpret_cast<void*>(range_.first), range_.length()};
  if (entry_ == nullptr || entry_->key == 0 || is_released() ||
      sim::find_unmapped(process_.fabric(), process_.id(), 0, piece, entry_->registered_at)) {
    return {};
  }
  return {static_cast<std::byte*>(piece.iov_base), piece.iov_len};
}

std::optional<Snapshot> Buffer::snapshot() const {
  const sim::PeerAccess own_memory(process_, process_.id());
  const auto content = own_memory ? bytes() : std::span<std::byte>();
  return content.empty() ? std::nullopt : std::optional<Snapshot>(content);
}

std::optional<Change> Buffer::change_since(const Snapshot& snapshot) const {
  const sim::PeerAccess own_memory(process_, process_.id());
  const auto content = own_memory ? bytes() : std::span<std::byte>();
  return content.empty() ? std::nullopt : snapshot.change_in(content);
}

// Volatile, or it would become a memset, which a sanitizer takes for the program's.
void Buffer::fill(std::byte value) const {
  for (volatile std::byte& byte : bytes()) byte = value;
}

}  // namespace sv::provider
