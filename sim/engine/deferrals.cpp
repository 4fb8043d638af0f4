#include "sim/engine/deferrals.h"

#include <utility>

namespace sv::sim {
namespace {

constexpr size_t kMostEntries = 64;

// Atomics keep their order, and no READ or relaxed WRITE passes one. A WRITE to an ordinary region
// passes no WRITE (ibv_reg_mr(3)). READs come last, and so see all that followed them.
std::pair<int, int> turn_of(const Deferrals::Entry& entry, int place) {
  const Transfer transfer = info(entry.envelope.opcode).transfer;
  if (transfer == Transfer::atomic) return {0, place};
  if (transfer == Transfer::read) return {3, place};
  return entry.reply.is_relaxed ? std::pair(1, -place) : std::pair(2, place);
}

}  // namespace

net::Execution Deferrals::execution_of(hw::Opcode opcode) const {
  using enum net::Execution;
  if (info(opcode).fetches()) return behaviour_.overtake_fetches ? defer : now;
  if (opcode != hw::Opcode::rdma_write) return now;
  if (behaviour_.early_completion && is_empty()) return after_completion;
  if (!behaviour_.relaxed_ordering) return now;
  return has_writes_ ? defer : defer_if_relaxed;
}

void Deferrals::add(Entry entry) {
  const net::Reply& reply = entry.reply;
  const bool is_write = reply.deferred && entry.envelope.opcode == hw::Opcode::rdma_write;
  const bool went_well =
      reply.deferred || (reply.response && reply.response->aeth.syndrome == ib::Syndrome::ack);
  has_writes_ = has_writes_ || is_write;
  is_closed_ = !went_well || (is_write && !reply.is_relaxed) || entries_.size() == kMostEntries - 1;
  entries_.push_back(std::move(entry));
}

Deferrals::Entry* Deferrals::next_to_resume() {
  const auto turn = [&](const Entry* entry) {
    return turn_of(*entry, static_cast<int>(entry - entries_.data()));
  };
  Entry* next = nullptr;
  for (Entry& entry : entries_) {
    if (entry.reply.deferred && (next == nullptr || turn(&entry) < turn(next))) next = &entry;
  }
  return next;
}

const Deferrals::Entry* Deferrals::overtaker_of(const Entry& entry) const {
  const Entry* const end = entries_.data() + entries_.size();
  const Entry* const found = std::find_if(&entry, end, [](const Entry& later) {
    return later.reply.response && later.reply.response->aeth.syndrome == ib::Syndrome::ack;
  });
  return found != end ? found : nullptr;
}

std::vector<Deferrals::Entry> Deferrals::clear() {
  has_writes_ = is_closed_ = has_waited = false;
  resume_at = {};
  return std::exchange(entries_, {});
}

}  // namespace sv::sim
