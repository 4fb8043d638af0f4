// The ids of one process, with their events and their deadlines.
#pragma once

#include "sim/cm/id.h"

namespace sv::sim::cm {

class Registry {
 public:
  Registry(Fabric& fabric, ProcessId self) : fabric_(fabric), self_(self) {}

  Fabric& fabric() const { return fabric_; }
  ProcessId self() const { return self_; }
  Identity identity_of(const Id& id) const;

  Id& create(Channel& channel, PortSpace space, uint8_t qp_type);
  // Its unread events go with it.
  void erase(Id& id);
  void move(Id& id, Channel& channel);

  Id* with_handle(uint32_t handle) const;
  Id* with_serial(uint64_t serial) const;
  // `visit` may create and erase ids.
  void for_each(const std::function<void(Id&)>& visit) const;

  void report(Id& id, const IdEvent& event);
  // Also tells the program's author why.
  void report_failure(Id& id, const IdEvent& event, std::string_view reason, bool injected);
  // For the call that follows resolving, which works only by an allowance if it has not waited.
  void note_if_hasty(const Id& id, std::string_view call, EventType awaited);
  void withdraw(Id& id, const std::function<bool(const IdEvent&)>& which);
  // The first event of a channel has reached the program.
  void consume(Channel& channel);

  void set_deadline(Id& id, Time deadline);
  // An id whose deadline has passed, and which now has none.
  Id* take_due(Time now);
  Time next_deadline() const { return deadlines_.empty() ? kNever : deadlines_.begin()->first; }

 private:
  Fabric& fabric_;
  ProcessId self_;
  std::vector<std::unique_ptr<Id>> ids_;  // by handle
  std::vector<uint32_t> free_handles_;
  uint64_t created_ = 0;
  std::set<std::pair<Time, uint32_t>> deadlines_;
};

}  // namespace sv::sim::cm
