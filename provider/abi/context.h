// A libibverbs context and its operations, the same on every rdma-core.
#pragma once

#include <infiniband/verbs.h>

#include "provider/abi/objects.h"

namespace sv::provider::abi {

// What is left null keeps libibverbs' own answer, EOPNOTSUPP.
struct Ops {
  int (*advise_mr)(ibv_pd*, ibv_advise_mr_advice, uint32_t flags, ibv_sge*, uint32_t count);
  ibv_dm* (*alloc_dm)(ibv_context*, ibv_alloc_dm_attr*);
  ibv_mw* (*alloc_mw)(ibv_pd*, ibv_mw_type);
  ibv_mr* (*alloc_null_mr)(ibv_pd*);
  ibv_pd* (*alloc_parent_domain)(ibv_context*, ibv_parent_domain_init_attr*);
  ibv_pd* (*alloc_pd)(ibv_context*);
  ibv_td* (*alloc_td)(ibv_context*, ibv_td_init_attr*);
  void (*async_event)(ibv_context*, ibv_async_event*);  // after the program has read one
  int (*attach_mcast)(ibv_qp*, const ibv_gid*, uint16_t lid);
  int (*bind_mw)(ibv_qp*, ibv_mw*, ibv_mw_bind*);
  int (*close_xrcd)(ibv_xrcd*);
  void (*cq_event)(ibv_cq*);  // after the program has read one
  ibv_ah* (*create_ah)(ibv_pd*, ibv_ah_attr*);
  ibv_cq* (*create_cq)(ibv_context*, int cqe, ibv_comp_channel*, int vector);
  ibv_cq_ex* (*create_cq_ex)(ibv_context*, ibv_cq_init_attr_ex*);
  ibv_qp* (*create_qp)(ibv_pd*, ibv_qp_init_attr*);
  ibv_qp* (*create_qp_ex)(ibv_context*, ibv_qp_init_attr_ex*);
  ibv_srq* (*create_srq)(ibv_pd*, ibv_srq_init_attr*);
  ibv_srq* (*create_srq_ex)(ibv_context*, ibv_srq_init_attr_ex*);
  int (*dealloc_mw)(ibv_mw*);
  int (*dealloc_pd)(ibv_pd*);
  int (*dealloc_td)(ibv_td*);
  int (*dereg_mr)(verbs_mr*);
  int (*destroy_ah)(ibv_ah*);
  int (*destroy_cq)(ibv_cq*);
  int (*destroy_qp)(ibv_qp*);
  int (*destroy_srq)(ibv_srq*);
  int (*detach_mcast)(ibv_qp*, const ibv_gid*, uint16_t lid);
  void (*free_context)(ibv_context*);  // ends with abi::free_context()
  int (*free_dm)(ibv_dm*);
  int (*get_srq_num)(ibv_srq*, uint32_t* number);
  int (*modify_cq)(ibv_cq*, ibv_modify_cq_attr*);
  int (*modify_qp)(ibv_qp*, ibv_qp_attr*, int mask);
  int (*modify_srq)(ibv_srq*, ibv_srq_attr*, int mask);
  ibv_qp* (*open_qp)(ibv_context*, ibv_qp_open_attr*);
  ibv_xrcd* (*open_xrcd)(ibv_context*, ibv_xrcd_init_attr*);
  int (*poll_cq)(ibv_cq*, int budget, ibv_wc*);
  int (*post_recv)(ibv_qp*, ibv_recv_wr*, ibv_recv_wr** bad);
  int (*post_send)(ibv_qp*, ibv_send_wr*, ibv_send_wr** bad);
  int (*post_srq_recv)(ibv_srq*, ibv_recv_wr*, ibv_recv_wr** bad);
  // Also serves ibv_query_device(). `size` is the caller's: smaller or larger than our struct.
  int (*query_device_ex)(ibv_context*, const ibv_query_device_ex_input*, ibv_device_attr_ex*,
                         size_t size);
  int (*query_port)(ibv_context*, uint8_t port, ibv_port_attr*);
  int (*query_qp)(ibv_qp*, ibv_qp_attr*, int mask, ibv_qp_init_attr*);
  int (*query_qp_data_in_order)(ibv_qp*, ibv_wr_opcode, uint32_t flags);
  int (*query_rt_values)(ibv_context*, ibv_values_ex*);
  int (*query_srq)(ibv_srq*, ibv_srq_attr*);
  ibv_mr* (*reg_dm_mr)(ibv_pd*, ibv_dm*, uint64_t offset, size_t length, unsigned access);
  // Also serves ibv_reg_mr_ex() for ordinary memory.
  ibv_mr* (*reg_dmabuf_mr)(ibv_pd*, uint64_t offset, size_t length, uint64_t iova, int fd,
                           int access);
  ibv_mr* (*reg_mr)(ibv_pd*, void* address, size_t length, uint64_t iova, int access);
  int (*req_notify_cq)(ibv_cq*, int solicited_only);
  int (*rereg_mr)(verbs_mr*, int flags, ibv_pd*, void* address, size_t length, int access);
  int (*resize_cq)(ibv_cq*, int cqe);
};

// Takes over `command_fd`, and closes it on failure (null, with errno). The caller then sets
// async_fd and num_comp_vectors.
ibv_context* make_context(ibv_device* device, int command_fd, const Ops& ops);

// Also closes cmd_fd and async_fd.
void free_context(ibv_context* context);

// The provider's own pointer. It follows ibv_context, which ends libibverbs' part on every version.
inline void*& provider_data(ibv_context* context) { return *reinterpret_cast<void**>(context + 1); }

}  // namespace sv::provider::abi
