// Puts functions and source lines to the addresses of a stack.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "sim/fabric/fabric.h"
#include "tools/report/collect/debug_info.h"

namespace sv::tools {

struct CodeAddress {
  std::string module;
  uint64_t offset;
  bool is_return_address;
};

// Each stack has inlined calls as frames of their own, and ends at `main` or a thread's function.
class Symbols {
 public:
  explicit Symbols(const sim::Fabric& fabric) : fabric_(fabric) {}

  CallStack whole_stack(std::span<const CodeAddress> addresses);
  CallStack whole_stack(std::span<const sim::Frame> frames, bool starts_at_signal);

  // These start at the program's call of a verb.
  CallStack stack(std::span<const sim::Frame> frames);
  CallStack stack_of(sim::Frame site);
  StackFrame place(sim::Frame site);

  std::string build_id(sim::Frame frame);

 private:
  DebugInfo& module(const std::string& path) {
    return modules_.try_emplace(path, path).first->second;
  }

  const sim::Fabric& fabric_;
  std::map<std::string, DebugInfo> modules_;
};

}  // namespace sv::tools
