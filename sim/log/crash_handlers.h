// Our handler stands in front of whatever the program does with each signal of a crash, and
// passes the signal on. The program sees only its own actions.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Does nothing unless a run has asked for crashes to be watched.
void install_crash_handlers(Fabric& fabric);

// Makes the program's call of sigaction(), or the like, with our handler out of the way.
void change_signal_action(int number, void (*change)(void*), void* argument);

}  // namespace sv::sim
