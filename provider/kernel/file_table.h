// Keeps the table behind attach_file() in step with what the program does to its descriptors.
#pragma once

#include <sys/types.h>

namespace sv::provider {

// Takes no lock. True also for a descriptor that was closed without our seeing it.
bool may_be_attached(int descriptor);

dev_t node_of(int descriptor);
void note_duplicate(int original, int copy);
void detach_files(unsigned first, unsigned last);

}  // namespace sv::provider
