#pragma once

#include <string>

#include "sim/config/config.h"
#include "tools/trace/json/node.h"

namespace sv::tools {

// What the rules and steps of one document are read against.
struct Context {
  const sim::FabricConfig& config;
  std::string source;

  // "file:line". A long path loses its front, not its line.
  std::string place_of(const json::Node& node) const {
    constexpr size_t kLongest = 140;
    const std::string file =
        source.size() > kLongest ? "..." + source.substr(source.size() - kLongest) : source;
    return file + ":" + std::to_string(node.position.line);
  }
};

}  // namespace sv::tools
