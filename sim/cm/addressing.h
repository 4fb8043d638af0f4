// Gives an id its addresses, its device and its route. Refusals are thrown.
#pragma once

#include "sim/cm/registry.h"
#include "sim/process/process.h"

namespace sv::sim::cm {

class Addressing {
 public:
  Addressing(Process& process, Registry& ids, PortTable& ports)
      : process_(process), ids_(ids), ports_(ports) {}

  void set_reusable(Id& id, bool reusable);
  void set_one_family(Id& id, bool one_family);

  void bind(Id& id, const Endpoint& endpoint);
  // `source` counts only for an id that is not yet bound, and may have no family.
  void resolve_address(Id& id, const Endpoint& source, const Endpoint& destination,
                       Duration timeout);
  void resolve_route(Id& id, Duration timeout);
  // In place of resolving: the ends stay, and the rest is taken from `path`.
  void set_route(Id& id, const Route& path);

  // Takes the step that the id is in, for the first time or again.
  void attempt(Id& id);

 private:
  void begin(Id& id, State step, Duration timeout);
  bool find_ends(Id& id, Endpoint& source, Route& route);
  bool cross_wire(Id& id, Endpoint& source, Route& route);
  bool leave_host(Id& id, Endpoint& source, Route& route, const std::optional<Attachment>& remote);
  DropReason obstacle_on(const Route& route) const;
  void succeed(Id& id, const Endpoint& source, const Route& route);
  void fail(Id& id, EventType event, int32_t status, std::string_view reason, bool injected);

  Process& process_;
  Registry& ids_;
  PortTable& ports_;
};

}  // namespace sv::sim::cm
