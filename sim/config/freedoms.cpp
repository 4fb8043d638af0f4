#include "sim/config/freedoms.h"

#include "sim/os/hash.h"

namespace sv::sim {

FabricConfig with_drawn_freedoms(FabricConfig config) {
  if (config.schedule != Schedule::chaos) return config;
  for (const Freedom& freedom : kFreedoms) {
    if (freedom.sort != Sort::borne || mix(config.seed, hash_text(freedom.key)) % 2 == 0) continue;
    for (DeviceConfig& device : config.devices) device.behaviour.*freedom.is_taken = true;
  }
  return config;
}

}  // namespace sv::sim
