// The calls that a rule can name.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sv::sim {

// An extended form goes by its plain name: ibv_create_qp_ex is ibv_create_qp.
// clang-format off
#define SHADOWVERBS_VERBS(X) \
  X(ibv_open_device) X(ibv_query_device) X(ibv_query_port) \
  X(ibv_query_rt_values_ex) X(ibv_alloc_pd) X(ibv_dealloc_pd) \
  X(ibv_alloc_td) X(ibv_dealloc_td) X(ibv_alloc_parent_domain) \
  X(ibv_open_xrcd) X(ibv_close_xrcd) X(ibv_reg_mr) \
  X(ibv_rereg_mr) X(ibv_dereg_mr) X(ibv_alloc_null_mr) \
  X(ibv_advise_mr) X(ibv_alloc_mw) X(ibv_dealloc_mw) \
  X(ibv_bind_mw) X(ibv_alloc_dm) X(ibv_free_dm) \
  X(ibv_reg_dm_mr) X(ibv_memcpy_to_dm) X(ibv_memcpy_from_dm) \
  X(ibv_create_ah) X(ibv_destroy_ah) X(ibv_create_comp_channel) \
  X(ibv_create_cq) X(ibv_resize_cq) X(ibv_modify_cq) \
  X(ibv_destroy_cq) X(ibv_poll_cq) X(ibv_req_notify_cq) \
  X(ibv_get_cq_event) X(ibv_get_async_event) X(ibv_create_srq) \
  X(ibv_modify_srq) X(ibv_query_srq) X(ibv_destroy_srq) \
  X(ibv_post_srq_recv) X(ibv_create_qp) X(ibv_open_qp) \
  X(ibv_modify_qp) X(ibv_query_qp) X(ibv_destroy_qp) \
  X(ibv_post_send) X(ibv_post_recv) X(ibv_attach_mcast) \
  X(ibv_detach_mcast) X(rdma_create_event_channel) X(rdma_create_id) \
  X(rdma_destroy_id) X(rdma_bind_addr) X(rdma_resolve_addr) \
  X(rdma_resolve_route) X(rdma_listen) X(rdma_connect) \
  X(rdma_accept) X(rdma_reject) X(rdma_disconnect) \
  X(rdma_init_qp_attr) X(rdma_notify) X(rdma_set_option) \
  X(rdma_migrate_id) X(rdma_join_multicast) X(rdma_leave_multicast) \
  X(rdma_get_cm_event)
// clang-format on

#define SHADOWVERBS_ENUMERATOR(name) name,
enum class Verb : uint8_t { SHADOWVERBS_VERBS(SHADOWVERBS_ENUMERATOR) };
#undef SHADOWVERBS_ENUMERATOR

#define SHADOWVERBS_NAME(name) #name,
inline constexpr auto kVerbNames =
    std::to_array<std::string_view>({SHADOWVERBS_VERBS(SHADOWVERBS_NAME)});
#undef SHADOWVERBS_NAME

}  // namespace sv::sim
