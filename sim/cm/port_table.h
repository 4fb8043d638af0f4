// Which process has bound which port. Each host has a port space of its own.
//
// A binding is one word, so there is no lock to die with: the bindings of a dead process are free.
// A claim is published as tentative, checked against the others, then confirmed. A rival may erase
// a tentative claim, so that a stopped claimant holds nobody up.
#pragma once

#include "sim/cm/endpoint.h"
#include "sim/cm/region.h"

namespace sv::sim::cm {

struct Claim {
  Endpoint endpoint;  // with its port space
  bool reusable = false;
  bool one_family = false;  // a wildcard stands for the addresses of its own family alone

  bool covers(const Endpoint& destination) const;
};

struct Binding {
  std::atomic<uint64_t>* word = nullptr;
  uint16_t port = 0;

  explicit operator bool() const { return word != nullptr; }
};

struct PortEntry;

// One thread of a process at a time. Refusals are thrown.
class PortTable {
 public:
  PortTable(const Fabric& fabric, Region& region, ProcessId self)
      : fabric_(fabric), region_(region), self_(self) {}

  // Port 0 takes an ephemeral one.
  Binding bind(const Claim& claim);
  // Changes the options of a binding, and checks nothing.
  void amend(Binding binding, const Claim& claim);
  // A listener shares its address with nobody, whatever the claim says of reuse.
  void listen(Binding& binding, Claim claim);
  void release(Binding& binding);

  // None if nobody listens there.
  ProcessId listener_for(uint32_t host, const Endpoint& destination) const;
  // Whether an id that does not listen holds that address.
  bool is_bound(uint32_t host, const Endpoint& destination) const;

 private:
  struct Attempt;

  Binding take(const Claim& claim, bool listening, Binding replaced);
  Attempt attempt(PortEntry wanted, uint16_t port, Binding replaced, bool alone);
  std::atomic<uint64_t>& publish(uint16_t port, uint64_t tentative);

  const Fabric& fabric_;
  Region& region_;
  ProcessId self_;
};

}  // namespace sv::sim::cm
