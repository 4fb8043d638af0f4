// Which frame of a stack is the place of a bug, and the name that the bug takes from it.
#pragma once

#include <span>
#include <string>

#include "tools/report/report.h"

namespace sv::tools {

std::string_view file_name(std::string_view path);

// It is of libc, the C++ library, a sanitizer, rdma-core or ours.
bool is_runtime(const StackFrame& frame);

// Of the runtime's frames at the top, it keeps the one that the program called.
CallStack from_program(CallStack stack);

// The program's innermost frame, but for such as die() and panic() when it `gives_up`. Empty if
// the stack is.
StackFrame place_in(std::span<const StackFrame> stack, bool gives_up = false);

// "KIND-" and eight hex digits. It is the same in another build as long as the function is, and
// with `-g` whatever the compiler's flags. `otherwise` stands in for an empty place.
std::string bug_id(std::string_view kind, const StackFrame& place, std::string_view otherwise = "");

}  // namespace sv::tools
