// Plain words for the events of the log.
#pragma once

#include <optional>
#include <string>

#include "sim/config/rule.h"
#include "sim/fabric/log_records.h"

namespace sv::tools {

std::string_view kind_name(const sim::Event& event);
std::string describe(const sim::Event& event);
bool is_failure(const sim::Event& event);

// The work queue whose depth the event gives, if it gives one.
std::optional<sim::Queue> queue_of(const sim::Event& event);

// For maps.
inline uint64_t key_of(sim::Subject subject) {
  return uint64_t{subject.process} << 32 | subject.qp;
}

}  // namespace sv::tools
