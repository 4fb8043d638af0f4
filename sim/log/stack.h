// Call stacks, kept as module and offset so that another process can put names to them later.
#pragma once

#include <span>
#include <string>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Fills `frames` from the program's own call inward of rdma-core and us. Takes microseconds.
void capture_stack(Fabric& fabric, std::span<Frame> frames);
Frame calling_site(Fabric& fabric);

// The same for a place on the data path: a return address that lies in the program is looked up
// only when it differs from the last.
class SiteCache {
 public:
  Frame at(Fabric& fabric, const void* return_address) {
    if (return_address != address_) look_up(fabric, return_address);
    return frame_;
  }

 private:
  void look_up(Fabric& fabric, const void* return_address);

  const void* address_ = nullptr;
  Frame frame_;
};

// The frame's offset is that of a return address, as addr2line takes them for this file.
std::string module_path(const Fabric& fabric, Frame frame);

// As a rule's match.site has it: "file name+0xoffset".
std::string site_name(const Fabric& fabric, Frame frame);

}  // namespace sv::sim
