#pragma once

#include <string>
#include <vector>

#include "tools/report/collect/snapshot.h"

namespace sv::tools {

// What each process and queue is waiting for, as indented lines. Busy QPs come first.
std::vector<std::string> describe_waits(std::vector<ProcessState> processes);

// Completes "the send queue is waiting for ...", with the reason for a silence.
std::string send_wait(const QpState& qp);

}  // namespace sv::tools
