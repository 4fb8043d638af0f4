// The `--check` note on an id that goes before its QP, or a channel before its ids. Call these
// during a Manager::Turn, inside the program's call.
#pragma once

#include "sim/cm/id.h"
#include "sim/process/process.h"

namespace sv::provider::cm {

void check_destroying(sim::Process& process, const sim::cm::Id& id);
void check_closing(sim::Process& process, const sim::cm::Channel& channel);

}  // namespace sv::provider::cm
