// Call stacks, kept as module and offset so that another process can put names to them later.
#pragma once

#include <span>
#include <string>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Fills `frames` from the program's own call inward of rdma-core and us. Takes microseconds.
void capture_stack(Fabric& fabric, std::span<Frame> frames);
Frame calling_site(Fabric& fabric);

// The calling site, with its callers kept in the fabric for stack_of() while there is room.
Frame calling_site_and_callers(Fabric& fabric);
Stack stack_of(const Fabric& fabric, Frame site);

// The same for a place on the data path: a return address that lies in the program is looked up
// only when it differs from the last. The first few calls can afford their callers too.
class SiteCache {
 public:
  Frame at(Fabric& fabric, const void* return_address) {
    if (stacks_left_ != 0) [[unlikely]] {
      --stacks_left_;
      return calling_site_and_callers(fabric);
    }
    if (return_address != address_) look_up(fabric, return_address);
    return frame_;
  }

 private:
  void look_up(Fabric& fabric, const void* return_address);

  const void* address_ = nullptr;
  Frame frame_;
  uint32_t stacks_left_ = 64;
};

// The frame's offset is that of a return address, as addr2line takes them for this file.
std::string module_path(const Fabric& fabric, Frame frame);

// As a rule's match.site has it: "file name+0xoffset".
std::string site_name(const Fabric& fabric, Frame frame);

}  // namespace sv::sim
