#pragma once

#include "sim/fabric/fabric.h"
#include "tools/report/report.h"

namespace sv::tools {

// Each host that has a name, with the traffic and the faults of its links. Empty without hosts.
std::vector<HostAccount> read_hosts(sim::Fabric& fabric);

}  // namespace sv::tools
