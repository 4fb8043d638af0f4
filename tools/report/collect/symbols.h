// Puts functions and source lines to return addresses, with addr2line if it is installed.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "sim/fabric/fabric.h"
#include "tools/report/report.h"

namespace sv::tools {

class Symbols {
 public:
  explicit Symbols(const sim::Fabric& fabric) : fabric_(fabric) {}

  // Runs addr2line once for each module, so asking for many frames together is quicker.
  void look_up(std::span<const sim::Frame> frames);

  // Innermost first, with inlined calls as frames of their own. It ends at `main`.
  std::vector<StackFrame> stack(std::span<const sim::Frame> frames);
  StackFrame place(sim::Frame frame);

 private:
  void look_up_in_module(const std::vector<sim::Frame>& frames);

  const sim::Fabric& fabric_;
  std::map<uint64_t, std::vector<StackFrame>> known_;
};

}  // namespace sv::tools
