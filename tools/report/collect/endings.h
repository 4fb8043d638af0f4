// How each process of a run ended.
#pragma once

#include "tools/report/collect/origin.h"
#include "tools/report/collect/symbols.h"
#include "tools/report/suppressions.h"

namespace sv::tools {

// As things stand now.
std::vector<Ending> read_endings(const Origin& origin, Symbols& symbols,
                                 const Suppressions& suppressions);

}  // namespace sv::tools
