#pragma once

namespace sv::sim::os {

// A process ends with its last thread, and the caller's must not count. So if all others have
// ended, as after pthread_exit() in main, this begins exit(0) as libc would have.
void exit_if_alone();

}  // namespace sv::sim::os
