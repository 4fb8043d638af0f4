#include "tools/report/collect/symbols.h"

#include <algorithm>

#include "sim/config/verb.h"
#include "sim/log/stack.h"
#include "tools/report/places.h"

namespace sv::tools {
namespace {

// Many verbs are inline functions of rdma-core's headers, and the caller's line says more.
bool is_inline_verb(const StackFrame& frame) {
  return std::ranges::count(sim::kVerbNames, frame.function) != 0 ||
         frame.file.find("include/infiniband/") != std::string::npos ||
         frame.file.find("include/rdma/") != std::string::npos;
}

}  // namespace

CallStack Symbols::whole_stack(std::span<const CodeAddress> addresses) {
  CallStack stack;
  for (const auto& [path, offset, is_return_address] : addresses) {
    for (const StackFrame& level : module(path).frames_at(offset, is_return_address)) {
      stack.push_back(level);
      if (level.function == "main") return stack;
    }
  }
  // What starts the program or the thread is of no interest.
  const auto start = std::ranges::find_if(
      stack, [](const StackFrame& frame) { return frame.function.starts_with("__libc_start"); });
  if (start != stack.begin()) stack.erase(start, stack.end());
  if (std::ranges::all_of(stack, is_runtime)) return stack;
  while (is_runtime(stack.back())) stack.pop_back();
  return stack;
}

CallStack Symbols::whole_stack(std::span<const sim::Frame> frames, bool starts_at_signal) {
  std::vector<CodeAddress> addresses;
  for (const sim::Frame frame : frames) {
    if (!frame) break;
    addresses.push_back(
        {sim::module_path(fabric_, frame), frame.offset, !starts_at_signal || !addresses.empty()});
  }
  return whole_stack(addresses);
}

CallStack Symbols::stack(std::span<const sim::Frame> frames) {
  CallStack stack = whole_stack(frames, false);
  while (stack.size() > 1 && is_inline_verb(stack.front())) stack.erase(stack.begin());
  // An unoptimised build has one copy of such a verb for each source file, and no line to give.
  if (stack.size() == 1 && is_inline_verb(stack.front())) {
    stack.front().file.clear();
    stack.front().line = 0;
  }
  return stack;
}

CallStack Symbols::stack_of(sim::Frame site) { return stack(sim::stack_of(fabric_, site)); }

StackFrame Symbols::place(sim::Frame site) {
  const CallStack levels = stack_of(site);
  return levels.empty() ? StackFrame{} : levels.front();
}

std::string Symbols::build_id(sim::Frame frame) {
  return module(sim::module_path(fabric_, frame)).build_id();
}

}  // namespace sv::tools
