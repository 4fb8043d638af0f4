#include "tools/report/collect/symbols.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "sim/config/verb.h"
#include "sim/log/stack.h"
#include "sim/os/text.h"
#include "tools/cli/output_of.h"
#include "tools/cli/quote.h"

namespace sv::tools {
namespace {

std::string relative_to_here(const std::string& path) {
  std::error_code failure;
  const std::string here = std::filesystem::current_path(failure).string() + "/";
  const std::string plain = std::filesystem::path(path).lexically_normal();
  return !failure && plain.starts_with(here) ? plain.substr(here.size()) : plain;
}

// `place` is "FILE:LINE", perhaps with " (discriminator N)"; what is unknown is "??" or "?".
StackFrame described(StackFrame frame, const std::string& function, const std::string& place) {
  if (function != "??") frame.function = function;
  const size_t colon = place.rfind(':');
  if (colon == std::string::npos) return frame;
  frame.line = std::strtoull(place.c_str() + colon + 1, nullptr, 10);
  if (frame.line != 0) frame.file = relative_to_here(place.substr(0, colon));
  return frame;
}

// Many verbs are inline functions of rdma-core's headers, and the caller's line says more. They go
// by name too, since addr2line 2.40 gives the first function of a DWARF 5 unit the wrong file.
bool is_inline_verb(const StackFrame& frame) {
  return std::ranges::count(sim::kVerbNames, frame.function) != 0 ||
         frame.file.find("include/infiniband/") != std::string::npos ||
         frame.file.find("include/rdma/") != std::string::npos;
}

}  // namespace

void Symbols::look_up(std::span<const sim::Frame> frames) {
  std::map<uint64_t, std::vector<sim::Frame>> by_module;
  for (const sim::Frame frame : frames) {
    if (frame && known_.try_emplace(frame.bits()).second) by_module[frame.module].push_back(frame);
  }
  for (const auto& [module, wanted] : by_module) look_up_in_module(wanted);
}

void Symbols::look_up_in_module(const std::vector<sim::Frame>& frames) {
  const std::string module = sim::module_path(fabric_, frames.front());
  const std::string shown = relative_to_here(module);
  // A report must not wait for a debuginfod server.
  std::string command = "DEBUGINFOD_URLS= addr2line -a -f -i -C -e " + shell_quote(module);
  // A return address belongs to the line after the call.
  for (const sim::Frame frame : frames) command += sim::concat(" ", sim::Hex{frame.offset - 1U});

  // Each address is echoed, then has two lines for each level of inlining.
  std::istringstream lines(output_of(command + " </dev/null 2>/dev/null"));
  size_t echoed = 0;
  for (std::string line, place; std::getline(lines, line);) {
    if (line.starts_with("0x")) {
      ++echoed;
    } else if (echoed != 0 && echoed <= frames.size() && std::getline(lines, place)) {
      const sim::Frame frame = frames[echoed - 1];
      known_[frame.bits()].push_back(described({shown, frame.offset}, line, place));
    }
  }
  for (const sim::Frame frame : frames) {
    std::vector<StackFrame>& levels = known_[frame.bits()];
    if (levels.empty()) levels.push_back({shown, frame.offset});
  }
}

std::vector<StackFrame> Symbols::stack(std::span<const sim::Frame> frames) {
  std::vector<StackFrame> stack;
  for (const sim::Frame frame : frames) {
    if (!frame) break;
    look_up(frames);
    for (const StackFrame& level : known_[frame.bits()]) {
      if (level.function.starts_with("__libc_start")) return stack;
      if (stack.size() == 1 && is_inline_verb(stack.front())) stack.clear();
      stack.push_back(level);
      if (level.function == "main") return stack;
    }
  }
  // An unoptimised build has one copy of such a verb for each source file, and no line to give.
  if (stack.size() == 1 && is_inline_verb(stack.front())) {
    stack.front().file.clear();
    stack.front().line = 0;
  }
  return stack;
}

StackFrame Symbols::place(sim::Frame frame) {
  const std::vector<StackFrame> levels = stack(sim::stack_of(fabric_, frame));
  return levels.empty() ? StackFrame{} : levels.front();
}

}  // namespace sv::tools
