#include "tools/report/places.h"

#include <algorithm>
#include <array>

#include "sim/os/hash.h"
#include "sim/os/text.h"
#include "tools/trace/json/node.h"

namespace sv::tools {
namespace {

constexpr std::array kRuntimeModules{
    "libc.so",  "libc-2.",     "libpthread", "ld-linux",   "linux-vdso", "[vdso",
    "libgcc_s", "libstdc++",   "libc++",     "libasan",    "libtsan",    "libubsan",
    "liblsan",  "libclang_rt", "vgpreload_", "libibverbs", "librdmacm",  "libshadowverbs"};

// A sanitizer's runtime may be linked into the program, and templates always are.
constexpr std::array kRuntimeFunctions{"__asan",          "__tsan", "__sanitizer", "__interceptor_",
                                       "___interceptor_", "std::",  "__gnu_cxx::", "__cxa_"};

// Functions whose one job is to end the program, by a part of their name or the whole.
constexpr std::array kPartsOfLastResorts{"fatal",        "panic",        "abort",     "assert",
                                         "unwrapfailed", "expectfailed", "terminate", "checkfail"};
constexpr std::array kLastResorts{"die", "fail", "bail", "bug", "errexit", "errorexit"};

// Without parameters, or what a compiler adds to a clone's name, as in "send.isra.0".
std::string plain_name(std::string_view function) {
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  std::string name(function);
  for (size_t at = 0; (at = name.find(kUnnamed)) != std::string::npos;)
    name.erase(at, kUnnamed.size());
  return name.substr(0, std::min(name.find_first_of("(."), name.find(" [clone")));
}

bool is_named_a_last_resort(const StackFrame& frame) {
  const std::string name = json::folded(plain_name(frame.function));
  return std::ranges::count(kLastResorts, name) != 0 ||
         std::ranges::any_of(kPartsOfLastResorts, [&](const char* part) {
           return name.find(part) != std::string::npos;
         });
}

// A function that is given a message, and ends the program in its first few lines, does so for its
// caller, whatever its name. So does the helper to which an assertion's handler leaves that.
bool only_gives_up(std::span<const StackFrame> outward) {
  constexpr uint64_t kFewLines = 6;
  const StackFrame& frame = outward.front();
  return (frame.takes_text && frame.position <= kFewLines) || is_named_a_last_resort(frame) ||
         (outward.size() > 1 && outward[1].takes_text && is_named_a_last_resort(outward[1]));
}

bool starts_with_any(std::string_view text, std::span<const char* const> starts) {
  return std::ranges::any_of(starts, [&](const char* start) { return text.starts_with(start); });
}

}  // namespace

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_runtime(const StackFrame& frame) {
  return starts_with_any(file_name(frame.module), kRuntimeModules) ||
         starts_with_any(frame.function, kRuntimeFunctions) ||
         frame.file.starts_with("/usr/include/") ||
         frame.file.find("include/infiniband/") != std::string::npos ||
         frame.file.find("include/rdma/") != std::string::npos;
}

CallStack from_program(CallStack stack) {
  const auto own = std::ranges::find_if_not(stack, is_runtime);
  if (own == stack.begin() || own == stack.end()) return stack;
  // Keeps what the program called, and not our stand-in for it.
  const auto called = std::find_if(std::reverse_iterator(own), stack.rend(), [](auto& frame) {
    return !file_name(frame.module).starts_with("libshadowverbs-preload");
  });
  if (called != stack.rend()) std::iter_swap(called, own - 1);
  stack.erase(stack.begin(), own - 1);
  return stack;
}

StackFrame place_in(std::span<const StackFrame> stack, bool gives_up) {
  auto found = std::ranges::find_if(stack, [&](const StackFrame& frame) {
    return !is_runtime(frame) &&
           !(gives_up && only_gives_up({&frame, std::to_address(stack.end())}));
  });
  if (found == stack.end()) found = std::ranges::find_if_not(stack, is_runtime);
  if (found == stack.end()) found = stack.begin();
  return found != stack.end() ? *found : StackFrame{};
}

std::string bug_id(std::string_view kind, const StackFrame& place, std::string_view otherwise) {
  std::string key(otherwise);
  if (!place.function.empty()) {
    key = sim::concat(plain_name(place.function), " ", file_name(place.file), " ", place.position);
  } else if (!place.module.empty()) {
    key = sim::concat(file_name(place.module), " ", place.offset);
  }
  const std::string digits = sim::concat(sim::Hex{sim::hash_text(key) | uint64_t{1} << 63});
  return sim::concat(kind, "-", digits.substr(digits.size() - 8));
}

}  // namespace sv::tools
