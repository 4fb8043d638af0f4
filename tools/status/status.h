// What a fabric holds now, as a table or as JSON.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/report/collect/snapshot.h"
#include "tools/report/report.h"

namespace sv::tools {

struct PortState {
  std::string host;
  std::string device;
  uint32_t number;
  bool active;
  sim::CounterValues counters;
};

struct FabricState {
  std::string name;
  std::vector<PortState> ports;
  std::vector<ProcessState> processes;
  std::vector<HostAccount> hosts;
  std::string_view network;
};

inline constexpr auto kObjectNames =
    std::to_array<std::string_view>({"pd", "mr", "mw", "ah", "cq", "qp", "srq", "dm"});
static_assert(kObjectNames.size() == sim::kResourceCount);

std::string status_table(const FabricState& fabric);
std::string status_json(std::span<const FabricState> fabrics);

}  // namespace sv::tools
