#pragma once

#include <chrono>

namespace sv::sim::os {

// Breaks this thread out of the system call that it will then be waiting in, just as one of the
// signals that the program handles would. None of its handlers runs. Signals that ask it to end do
// not count, so for a program that handles no other this does nothing.
void interrupt_after(std::chrono::nanoseconds delay);

}  // namespace sv::sim::os
