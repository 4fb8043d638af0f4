#include "sim/cm/id.h"

#include "sim/os/error.h"

namespace sv::sim::cm {

std::string_view describe(State state) {
  constexpr auto kPhrases = std::to_array<std::string_view>({
      "has no address yet",
      "is bound",
      "is listening",
      "is still resolving its address",
      "has a resolved address",
      "is still resolving its route",
      "has a resolved route",
      "is waiting for its request to be answered",
      "has a request to answer",
      "has accepted and is waiting for ESTABLISHED",
      "has a response to answer with rdma_establish",
      "is connected",
      "is disconnecting",
      "has been disconnected by its peer",
      "has been disconnected",
      "has finished with its peer",
      "has lost its device",
  });
  static_assert(kPhrases.size() == static_cast<size_t>(State::removed) + 1);
  return name_in(kPhrases, state);
}

void require(const Id& id, std::initializer_list<State> states) {
  if (std::ranges::count(states, id.state) != 0) return;
  refuse(EINVAL, "the id ", describe(id.state), id.ending.empty() ? "" : ": ", id.ending,
         "; this call is for one that ", describe(*states.begin()));
}

void require_device(const Id& id) {
  if (id.has_device) return;
  refuse(EINVAL,
         "the id has no device: bind it to an address other than the wildcard, or wait for "
         "ADDR_RESOLVED");
}

}  // namespace sv::sim::cm
