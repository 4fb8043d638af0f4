#pragma once

#include <infiniband/verbs.h>

namespace sv::provider {

// Fills in ibv_start_poll and its fellows.
void add_extended_polling(ibv_cq_ex& shown, uint64_t wc_flags);

}  // namespace sv::provider
