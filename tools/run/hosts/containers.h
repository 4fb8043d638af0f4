// Hosts that are the user's own containers.
#pragma once

#include <string>

#include "sim/fabric/fabric.h"
#include "sim/os/system.h"

namespace sv::tools {

// A fabric with room for containers that will join under names of their own, each with the devices
// of `config`.
sim::FabricConfig with_room_for_containers(sim::FabricConfig config);

// Gives the host that name if no host has it, and this container's interfaces. Call it with the
// fabric's lock. Throws Error.
uint32_t join_as_container(sim::Fabric& fabric, const std::string& name);

// Each user has a folder of fabrics that no other can look into, so containers of two users would
// each make a fabric and never meet. While this lives, another user is told so.
class UserClaim {
 public:
  // Throws Error if another user holds the name.
  explicit UserClaim(const std::string& fabric_folder);
  UserClaim(const UserClaim&) = delete;
  UserClaim& operator=(const UserClaim&) = delete;
  ~UserClaim();

 private:
  std::string path_;
  sim::os::Descriptor file_;
};

}  // namespace sv::tools
