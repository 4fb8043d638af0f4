// Destroying an object waits until its delivered events have been acknowledged.
#pragma once

#include <pthread.h>

#include "sim/process/process.h"

namespace sv::provider {

// libibverbs keeps the three in the middle, in the object's public struct.
struct EventAccount {
  std::string_view object;
  std::string_view sort;
  pthread_mutex_t& mutex;
  pthread_cond_t& changed;
  const uint32_t& acknowledged;
  uint32_t delivered;
};

// It waits for as long as on any device, for ever if the counts never meet, but says why first.
void await_acknowledgements(sim::Process& process, const EventAccount& account);

}  // namespace sv::provider
