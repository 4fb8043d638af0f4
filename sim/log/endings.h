// Writes into this process's LifeRecord how it ends. A signal handler may call all but the first.
#pragma once

#include <csignal>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// From now on exit() is noted.
void note_endings(Fabric& fabric);

void note_exit(int status);
void note_sanitizer_error();

// Called in the handler of that signal. False if an earlier crash stands in its place.
bool note_crash(const siginfo_t& signal, ucontext_t& context, Crash::State state);
void note_recovery();

// Does not return if the fault came from our own walk over a damaged stack.
void escape_from_unwinder();

}  // namespace sv::sim
