// Where each thread of a stuck command is, and which is likely to be at fault.
#pragma once

#include <sys/types.h>

#include <span>

#include "tools/report/collect/origin.h"
#include "tools/report/collect/symbols.h"

namespace sv::tools {

// It interrupts every thread of `tree`, so it is for a command that is about to be stopped. A
// process that has met one of `explanations` is more suspect than one that has not.
Hang examine_hang(std::span<const pid_t> tree, const Origin& origin, Symbols& symbols,
                  std::span<const Remark> explanations);

}  // namespace sv::tools
