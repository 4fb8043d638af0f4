// Numbers as people write them: in quotes or not, in hexadecimal, with a unit.
#pragma once

#include <cstdint>

#include "sim/config/config.h"
#include "tools/trace/json/node.h"

namespace sv::tools {

// Whether it was meant as a number rather than as a name.
bool looks_whole(const json::Node& node);

uint64_t read_whole(const json::Node& node, uint64_t min, uint64_t max);
double read_real(const json::Node& node, double min, double max);
bool read_flag(const json::Node& node);
sim::Duration read_duration(const json::Node& node);
std::string duration_text(sim::Duration duration);

}  // namespace sv::tools
