// Call stacks, kept as module and offset so that another process can put names to them later.
#pragma once

#include <span>
#include <string>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// These three allocate nothing. The first gives no frame if no module holds the address.
Frame frame_at(Fabric& fabric, uintptr_t address);
// Fills `frames` from the program's own call inward of rdma-core and us. Takes microseconds.
void capture_stack(Fabric& fabric, std::span<Frame> frames);
// Gives its first frame, with the callers kept in the fabric for stack_of() while there is room.
Frame keep_stack(Fabric& fabric, const Stack& stack);

// These take nanoseconds if the thread has lately come the same way.
Frame calling_site(Fabric& fabric);
Frame calling_site_and_callers(Fabric& fabric);

Stack stack_of(const Fabric& fabric, Frame site);

// The frame's offset is that of a return address, in the addresses of that file.
std::string module_path(const Fabric& fabric, Frame frame);

// As a rule's match.site has it: "file name+0xoffset".
std::string site_name(const Fabric& fabric, Frame frame);

}  // namespace sv::sim
