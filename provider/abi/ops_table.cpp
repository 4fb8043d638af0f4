#include "provider/abi/ops_table.h"

#include <atomic>
#include <cerrno>

#include "provider/abi/releases.h"

namespace sv::provider::abi {
namespace {

struct Slot {
  void* function;
  int since;
};

template <class Function>
Slot slot(Function* function, int since = kOldestRelease) {
  return {reinterpret_cast<void*>(function), since};
}

Slot unused(const char* /*name*/, int since = kOldestRelease) { return {nullptr, since}; }

// The start of struct ibv_mr_init_attr, which headers before release 59 lack.
struct MrInitAttr {
  static constexpr uint64_t kHasIova = 1U << 0;
  static constexpr uint64_t kHasAddress = 1U << 1;

  size_t length;
  int access;
  uint64_t comp_mask;
  uint64_t iova;
  void* address;
};

std::atomic<decltype(Ops::reg_mr)> plain_reg_mr;

ibv_mr* reg_mr_ex(ibv_pd* pd, const MrInitAttr* attr) {
  const auto reg_mr = plain_reg_mr.load();
  if (reg_mr == nullptr || (attr->comp_mask & ~(MrInitAttr::kHasIova | MrInitAttr::kHasAddress))) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  if (!(attr->comp_mask & MrInitAttr::kHasAddress)) {
    errno = EINVAL;
    return nullptr;
  }
  const bool has_iova = attr->comp_mask & MrInitAttr::kHasIova;
  const uint64_t iova = has_iova ? attr->iova : reinterpret_cast<uintptr_t>(attr->address);
  return reg_mr(pd, attr->address, attr->length, iova, attr->access);
}

}  // namespace

OpsTable lay_out(const Ops& ops, int release) {
  plain_reg_mr = ops.reg_mr;
  // rdma-core keeps its table sorted by name, so a new operation moves all that follow it.
  const Slot slots[] = {
      slot(ops.advise_mr),
      unused("alloc_buf", 64),
      slot(ops.alloc_dm),
      unused("alloc_dmah", 59),
      slot(ops.alloc_mw),
      slot(ops.alloc_null_mr),
      slot(ops.alloc_parent_domain),
      slot(ops.alloc_pd),
      slot(ops.alloc_td),
      slot(ops.async_event),
      unused("attach_counters_point_flow"),
      slot(ops.attach_mcast),
      slot(ops.bind_mw),
      slot(ops.close_xrcd),
      slot(ops.cq_event),
      slot(ops.create_ah),
      unused("create_comp_cntr", 65),
      unused("create_counters"),
      slot(ops.create_cq),
      slot(ops.create_cq_ex),
      unused("create_flow"),
      unused("create_flow_action_esp"),
      slot(ops.create_qp),
      slot(ops.create_qp_ex),
      unused("create_rwq_ind_table"),
      slot(ops.create_srq),
      slot(ops.create_srq_ex),
      unused("create_wq"),
      unused("dealloc_dmah", 59),
      slot(ops.dealloc_mw),
      slot(ops.dealloc_pd),
      slot(ops.dealloc_td),
      slot(ops.dereg_mr),
      slot(ops.destroy_ah),
      unused("destroy_comp_cntr", 65),
      unused("destroy_counters"),
      slot(ops.destroy_cq),
      unused("destroy_flow"),
      unused("destroy_flow_action"),
      slot(ops.destroy_qp),
      unused("destroy_rwq_ind_table"),
      slot(ops.destroy_srq),
      unused("destroy_wq"),
      slot(ops.detach_mcast),
      unused("dm_export_dmabuf_fd", 62),
      unused("free_buf", 64),
      slot(ops.free_context),
      slot(ops.free_dm),
      slot(ops.get_srq_num),
      unused("import_dm", 35),
      unused("import_mr"),
      unused("import_pd"),
      unused("inc_comp_cntr", 65),
      unused("inc_err_comp_cntr", 65),
      slot(ops.modify_cq),
      unused("modify_flow_action_esp"),
      slot(ops.modify_qp),
      unused("modify_qp_rate_limit"),
      slot(ops.modify_srq),
      unused("modify_wq"),
      slot(ops.open_qp),
      slot(ops.open_xrcd),
      slot(ops.poll_cq),
      slot(ops.post_recv),
      slot(ops.post_send),
      unused("post_srq_ops"),
      slot(ops.post_srq_recv),
      unused("qp_attach_comp_cntr", 65),
      unused("query_comp_cntr_caps", 65),
      slot(ops.query_device_ex),
      unused("query_ece"),
      slot(ops.query_port),
      unused("query_port_speed", 62),
      slot(ops.query_qp),
      slot(ops.query_qp_data_in_order, 36),
      slot(ops.query_rt_values),
      slot(ops.query_srq),
      unused("read_comp_cntr", 65),
      unused("read_counters"),
      unused("read_err_comp_cntr", 65),
      slot(ops.reg_dm_mr),
      slot(ops.reg_dmabuf_mr),
      slot(ops.reg_mr),
      slot(&reg_mr_ex, 59),
      slot(ops.req_notify_cq),
      slot(ops.rereg_mr),
      slot(ops.resize_cq),
      unused("set_comp_cntr", 65),
      unused("set_ece"),
      unused("set_err_comp_cntr", 65),
      unused("unimport_dm", 35),
      unused("unimport_mr"),
      unused("unimport_pd"),
  };
  static_assert(std::size(slots) <= std::tuple_size_v<OpsTable>);

  OpsTable table{};
  size_t next = 0;
  for (const auto& [function, since] : slots) {
    if (since <= release) table[next++] = function;
  }
  return table;
}

}  // namespace sv::provider::abi
