#pragma once

#include <infiniband/verbs.h>

namespace sv::provider {

// Fills in ibv_start_poll and its fellows.
void add_extended_polling(ibv_cq_ex& cq);

}  // namespace sv::provider
