#include "sim/cm/port_table.h"

#include <bit>

#include "sim/cm/listening.h"
#include "sim/os/error.h"
#include "sim/os/system.h"

namespace sv::sim::cm {
namespace {

// Linux's default range.
constexpr uint32_t kFirstEphemeralPort = 32768;
constexpr uint32_t kEphemeralPorts = 28232;

constexpr uint32_t kMostAttempts = 1000;
constexpr uint32_t kDigestBits = 19;

enum Phase : uint8_t { kTentative, kBound, kListening };

// 0 for a wildcard. Addresses that differ only in their last 18 bits never share a digest.
uint32_t digest_of(const Endpoint& endpoint) {
  if (endpoint.is_wildcard()) return 0;
  constexpr uint32_t kWidth = kDigestBits - 1;
  uint32_t folded = endpoint.is_link_local() ? endpoint.scope % (1U << kWidth) : 0;
  for (const uint8_t byte : endpoint.address) {
    folded = ((folded << 8 | folded >> (kWidth - 8)) % (1U << kWidth)) ^ byte;
  }
  return 1U << kWidth | folded;
}

uint32_t index_of(PortSpace space) {
  switch (space) {
    case PortSpace::tcp:
      return 0;
    case PortSpace::udp:
      return 1;
    case PortSpace::ib:
      return 2;
    default:
      return 3;
  }
}

}  // namespace

struct PortEntry {
  uint64_t owner : 30;
  uint64_t port_above_column : 7;
  uint64_t space : 2;
  uint64_t phase : 2;
  uint64_t family : 2;
  uint64_t reusable : 1;
  uint64_t one_family : 1;
  uint64_t digest : kDigestBits;

  static PortEntry of(ProcessId owner, const Claim& claim, Phase phase) {
    return {.owner = owner.value(),
            .port_above_column = claim.endpoint.port / Region::kColumns,
            .space = index_of(claim.endpoint.space),
            .phase = phase,
            .family = static_cast<uint64_t>(claim.endpoint.family),
            .reusable = claim.reusable,
            .one_family = claim.one_family,
            .digest = digest_of(claim.endpoint)};
  }

  uint64_t word() const { return std::bit_cast<uint64_t>(*this); }
  ProcessId process() const { return ProcessId(owner); }

  // As cma_check_port() in Linux.
  int conflict_with(PortEntry other) const {
    if (reusable && other.reusable) return 0;
    if (one_family && other.one_family && family != other.family) return 0;
    if (digest == 0 || other.digest == 0) return EADDRNOTAVAIL;
    return family == other.family && digest == other.digest ? EADDRINUSE : 0;
  }
};

namespace {

// Calls `visit(word, entry)` for the live bindings of a port, in all spaces, until it gives true.
template <class Visitor>
bool any_binding(const Fabric& fabric, Region& region, uint16_t port, Visitor visit) {
  const uint32_t rows = std::min(region.rows_used.load(), Region::kRows);
  for (uint32_t row = 0; row < rows; ++row) {
    auto& word = region.rows[row][port % Region::kColumns];
    const auto entry = std::bit_cast<PortEntry>(word.load());
    if (entry.owner != 0 && entry.port_above_column == port / Region::kColumns &&
        fabric.is_alive(entry.process()) && visit(word, entry)) {
      return true;
    }
  }
  return false;
}

ProcessId holder_of(const Fabric& fabric, Region& region, uint32_t host,
                    const Endpoint& destination, Phase phase) {
  const PortEntry wanted = PortEntry::of({}, {destination}, phase);
  const auto ib = static_cast<uint64_t>(Family::ib);
  ProcessId found;
  any_binding(fabric, region, destination.port, [&](auto&, PortEntry entry) {
    if (entry.phase != phase || entry.space != wanted.space ||
        fabric.process(entry.process()).host != host)
      return false;
    const bool covers =
        entry.family == wanted.family
            ? entry.digest == 0 || entry.digest == wanted.digest
            : entry.digest == 0 && !entry.one_family && entry.family != ib && wanted.family != ib;
    if (covers) found = entry.process();
    return covers;
  });
  return found;
}

}  // namespace

struct PortTable::Attempt {
  Binding binding;
  int error = 0;  // with no binding, 0 means that a rival erased the claim
  ProcessId holder;
};

bool Claim::covers(const Endpoint& destination) const {
  if (endpoint.space != destination.space || endpoint.port != destination.port) return false;
  if (endpoint.family == destination.family) {
    return endpoint.is_wildcard() || endpoint.address == destination.address;
  }
  return endpoint.is_wildcard() && !one_family &&
         (endpoint.family == Family::ib) == (destination.family == Family::ib);
}

Binding PortTable::bind(const Claim& claim) {
  if (claim.endpoint.port != 0) return take(claim, false, {});
  Claim candidate = claim;
  for (uint32_t tries = 0; tries < kEphemeralPorts; ++tries) {
    const auto port = static_cast<uint16_t>(kFirstEphemeralPort +
                                            region_.ephemeral_ports_tried++ % kEphemeralPorts);
    candidate.endpoint.port = port;
    const Attempt result = attempt(PortEntry::of(self_, candidate, kBound), port, {}, true);
    if (result.binding) return result.binding;
  }
  refuse(EADDRNOTAVAIL, "all ", kEphemeralPorts, " ephemeral ports are in use");
}

void PortTable::amend(Binding binding, const Claim& claim) {
  *binding.word = PortEntry::of(self_, claim, kBound).word();
}

void PortTable::listen(Binding& binding, Claim claim) {
  if (!std::exchange(claim.reusable, false)) {
    *binding.word = PortEntry::of(self_, claim, kListening).word();
    return;
  }
  const Binding exclusive = take(claim, true, binding);
  release(binding);
  binding = exclusive;
}

void PortTable::release(Binding& binding) {
  if (binding) *std::exchange(binding.word, nullptr) = 0;
}

ProcessId PortTable::listener_for(uint32_t host, const Endpoint& destination) const {
  return holder_of(fabric_, region_, host, destination, kListening);
}

bool PortTable::is_bound(uint32_t host, const Endpoint& destination) const {
  return static_cast<bool>(holder_of(fabric_, region_, host, destination, kBound));
}

Binding PortTable::take(const Claim& claim, bool listening, Binding replaced) {
  const PortEntry wanted = PortEntry::of(self_, claim, listening ? kListening : kBound);
  for (uint32_t tries = 0; tries < kMostAttempts; ++tries) {
    const Attempt result = attempt(wanted, claim.endpoint.port, replaced, false);
    if (result.binding) return result.binding;
    if (result.error != 0) {
      const ProcessRecord& holder = fabric_.process(result.holder);
      refuse(result.error, describe(claim.endpoint), " is held by an id of ", holder.name.view(),
             " (process ", holder.order, ")",
             result.error == EADDRINUSE ? "" : ", and one of the two addresses is a wildcard");
    }
    os::yield();
  }
  refuse(EADDRINUSE, "other processes keep claiming ", describe(claim.endpoint));
}

PortTable::Attempt PortTable::attempt(PortEntry wanted, uint16_t port, Binding replaced,
                                      bool alone) {
  PortEntry tentative = wanted;
  tentative.phase = kTentative;
  auto& mine = publish(port, tentative.word());

  Attempt result;
  const bool beaten = any_binding(fabric_, region_, port, [&](auto& word, PortEntry other) {
    if (&word == &mine || &word == replaced.word || other.space != wanted.space ||
        fabric_.process(other.process()).host != fabric_.own_host_index())
      return false;
    const int error = alone ? EADDRINUSE : wanted.conflict_with(other);
    if (error == 0) return false;
    uint64_t seen = other.word();
    if (other.phase == kTentative) return !word.compare_exchange_strong(seen, 0);
    result = {.error = error, .holder = other.process()};
    return true;
  });

  uint64_t seen = tentative.word();
  if (mine.compare_exchange_strong(seen, beaten ? 0 : wanted.word()) && !beaten) {
    result.binding = {&mine, port};
  }
  return result;
}

std::atomic<uint64_t>& PortTable::publish(uint16_t port, uint64_t tentative) {
  for (uint32_t row = 0; row < Region::kRows; ++row) {
    if (uint32_t used = region_.rows_used; used <= row) {
      fabric_.commit(&region_.rows[row], sizeof(Region::Row));
      region_.rows_used.compare_exchange_strong(used, row + 1);
    }
    auto& word = region_.rows[row][port % Region::kColumns];
    uint64_t seen = word;
    const bool is_free = seen == 0 || !fabric_.is_alive(std::bit_cast<PortEntry>(seen).process());
    if (is_free && word.compare_exchange_strong(seen, tentative)) return word;
  }
  refuse(ENOMEM, "more than ", Region::kRows, " ids are bound to port ", port,
         " and to those a multiple of ", Region::kColumns, " away");
}

bool is_listening(const Fabric& fabric, uint16_t port) {
  Region& region = open_region(fabric);
  const auto listens = [](auto&, PortEntry entry) { return entry.phase == kListening; };
  if (port != 0) return any_binding(fabric, region, port, listens);
  for (uint32_t row = 0; row < std::min(region.rows_used.load(), Region::kRows); ++row) {
    for (const auto& word : region.rows[row]) {
      const auto entry = std::bit_cast<PortEntry>(word.load());
      if (entry.phase == kListening && fabric.is_alive(entry.process())) return true;
    }
  }
  return false;
}

}  // namespace sv::sim::cm
