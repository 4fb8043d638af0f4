// Each file of verbs enters its own in the table of operations.
#pragma once

#include "provider/abi/context.h"

namespace sv::provider {

void add_query_verbs(abi::Ops& ops);
void add_domain_verbs(abi::Ops& ops);
void add_region_verbs(abi::Ops& ops);
void add_window_verbs(abi::Ops& ops);
void add_device_memory_verbs(abi::Ops& ops);
void add_dma_buffer_verbs(abi::Ops& ops);
void add_cq_verbs(abi::Ops& ops);
void add_address_verbs(abi::Ops& ops);
void add_xrc_domain_verbs(abi::Ops& ops);
void add_srq_verbs(abi::Ops& ops);
void add_qp_verbs(abi::Ops& ops);
void add_post_verbs(abi::Ops& ops);

}  // namespace sv::provider
