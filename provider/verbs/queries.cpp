// What the device says of itself.
#include <endian.h>

#include <cstring>

#include "provider/verbs/core/guard.h"
#include "provider/verbs/tables.h"
#include "sim/device/paths.h"
#include "sim/fabric/addresses.h"

namespace sv::provider {
namespace {

using sim::Verb;

constexpr uint64_t kTicksPerMillisecond = 1'000'000;

int if_on(bool capability, uint32_t value) { return capability ? static_cast<int>(value) : 0; }

ibv_device_attr basic_attributes(const Context& context) {
  const sim::Limits& limits = context.config().limits;
  const sim::Capabilities& has = context.config().capabilities;
  const uint64_t guid = htobe64(sim::node_guid(context.fabric(), context.device()));
  const bool is_iwarp = context.config().is_iwarp();
  const auto depth = static_cast<int>(limits.max_rd_atomic);
  const uint32_t send_sges = limits.sges(&sim::Limits::max_send_sge);
  const uint32_t receive_sges = limits.sges(&sim::Limits::max_recv_sge);
  ibv_device_attr attributes{
      .node_guid = guid,
      .sys_image_guid = guid,
      .max_mr_size = UINT64_MAX,
      .page_size_cap = 0xfffff000,
      .vendor_id = sim::kVendorId,
      .vendor_part_id = sim::kPartId,
      .max_qp = static_cast<int>(limits.max_qp),
      .max_qp_wr = static_cast<int>(limits.max_qp_wr),
      .device_cap_flags = static_cast<unsigned>(
          IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
          IBV_DEVICE_SYS_IMAGE_GUID | if_on(!is_iwarp, IBV_DEVICE_RC_RNR_NAK_GEN) |
          if_on(has.srq, IBV_DEVICE_SRQ_RESIZE) | if_on(has.xrc, IBV_DEVICE_XRC) |
          if_on(has.memory_windows, IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
                                        IBV_DEVICE_MEM_MGT_EXTENSIONS)),
      .max_sge = static_cast<int>(std::min(send_sges, receive_sges)),
      .max_sge_rd = static_cast<int>(std::min(send_sges, limits.max_sge_rd)),
      .max_cq = static_cast<int>(limits.max_cq),
      .max_cqe = static_cast<int>(limits.max_cqe),
      .max_mr = static_cast<int>(limits.max_mr),
      .max_pd = static_cast<int>(limits.max_pd),
      .max_qp_rd_atom = depth,
      .max_res_rd_atom = depth * static_cast<int>(limits.max_qp),
      .max_qp_init_rd_atom = depth,
      .atomic_cap = has.atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
      .max_mw = if_on(has.memory_windows, limits.max_mw),
      .max_mcast_grp = if_on(has.multicast, limits.max_mcast_grp),
      .max_mcast_qp_attach = if_on(has.multicast, limits.max_mcast_qp_attach),
      .max_total_mcast_qp_attach =
          if_on(has.multicast, limits.max_mcast_grp * limits.max_mcast_qp_attach),
      .max_ah = if_on(!is_iwarp, limits.max_ah),
      .max_srq = if_on(has.srq, limits.max_srq),
      .max_srq_wr = if_on(has.srq, limits.max_srq_wr),
      .max_srq_sge = if_on(has.srq, receive_sges),
      .max_pkeys = sim::pkey_table_length(context.config()),
      .local_ca_ack_delay = 15,
      .phys_port_cnt = static_cast<uint8_t>(context.config().ports)};
  sim::kFirmwareVersion.copy(attributes.fw_ver, sizeof attributes.fw_ver - 1);
  return attributes;
}

ibv_device_attr_ex extended_attributes(const Context& context) {
  const sim::Capabilities& has = context.config().capabilities;
  ibv_device_attr_ex attributes{.orig_attr = basic_attributes(context)};
  attributes.device_cap_flags_ex = attributes.orig_attr.device_cap_flags;
  attributes.phys_port_cnt_ex = context.config().ports;
  attributes.cq_mod_caps = {UINT16_MAX, UINT16_MAX};
  if (has.device_memory) attributes.max_dm_size = context.config().limits.max_dm_size;
  if (has.timestamps) {
    attributes.completion_timestamp_mask = UINT64_MAX;
    attributes.hca_core_clock = kTicksPerMillisecond;
  }
  if (has.on_demand_paging) {
    const uint32_t datagram =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | if_on(has.srq, IBV_ODP_SUPPORT_SRQ_RECV);
    const uint32_t unreliable = datagram | IBV_ODP_SUPPORT_WRITE;
    const uint32_t reliable =
        unreliable | IBV_ODP_SUPPORT_READ | if_on(has.atomics, IBV_ODP_SUPPORT_ATOMIC);
    attributes.odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                           {reliable, has.uc ? unreliable : 0, has.ud ? datagram : 0}};
    attributes.xrc_odp_caps = has.xrc ? reliable & ~IBV_ODP_SUPPORT_RECV : 0;
  }
  return attributes;
}

int query_device(ibv_context* shown, const ibv_query_device_ex_input* input,
                 ibv_device_attr_ex* result, size_t size) {
  return perform(shown, Verb::ibv_query_device, [&](const Context& context) {
    if (input != nullptr) require_known(input->comp_mask, 0, "comp_mask");
    if (result == nullptr) sim::refuse(EINVAL, "the attributes are null");
    const ibv_device_attr_ex attributes = extended_attributes(context);
    std::memset(static_cast<void*>(result), 0, size);
    std::memcpy(result, &attributes, std::min(size, sizeof attributes));
  });
}

int query_port(ibv_context* shown, uint8_t number, ibv_port_attr* result) {
  return perform(shown, Verb::ibv_query_port, [&](const Context& context) {
    constexpr uint8_t kLinkUp = 5;
    constexpr uint8_t kDisabled = 3;
    const sim::Fabric& fabric = context.fabric();
    const sim::PortId port = sim::checked_port(fabric, context.device(), number);
    const bool is_ethernet = context.config().link_layer == sim::LinkLayer::ethernet;
    const bool is_roce = context.config().is_roce();
    const bool is_active = fabric.is_active(port);
    const auto& violations =
        fabric.port(port).counters[static_cast<size_t>(sim::Counter::qkey_violations)];
    const ibv_port_attr attributes{
        .state = is_active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = context.config().mtu,
        .gid_tbl_len = static_cast<int>(sim::gid_table_length(context.config())),
        .port_cap_flags =
            static_cast<uint32_t>(IBV_PORT_CM_SUP | if_on(is_roce, IBV_PORT_IP_BASED_GIDS)),
        .max_msg_sz = context.config().limits.max_msg_size,
        .qkey_viol_cntr = static_cast<uint32_t>(violations),
        .pkey_tbl_len = sim::pkey_table_length(context.config()),
        .lid = sim::lid_of(fabric, port),
        .sm_lid = is_ethernet ? uint16_t{0} : sim::kSubnetManagerLid,
        .max_vl_num = 1,
        .subnet_timeout = static_cast<uint8_t>(is_ethernet ? 0 : 18),
        .active_width = fabric.port(port).width,
        .active_speed = fabric.port(port).speed,
        .phys_state = is_active ? kLinkUp : kDisabled,
        .link_layer =
            static_cast<uint8_t>(is_ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND),
        .flags = static_cast<uint8_t>(if_on(is_roce, IBV_QPF_GRH_REQUIRED))};
    // The struct has grown since, and libibverbs has zeroed the caller's.
    std::memcpy(result, &attributes,
                offsetof(ibv_port_attr, port_cap_flags2) + sizeof attributes.port_cap_flags2);
  });
}

int query_clock(ibv_context* shown, ibv_values_ex* values) {
  return perform(shown, Verb::ibv_query_rt_values_ex, [&](const Context& context) {
    context.require(&sim::Capabilities::timestamps, "timestamps");
    require_known(values->comp_mask, IBV_VALUES_MASK_RAW_CLOCK, "comp_mask");
    // In ticks, all in one field, as adapters give it.
    if (values->comp_mask != 0) values->raw_clock = {0, context.fabric().now().count()};
  });
}

}  // namespace

void add_query_verbs(abi::Ops& ops) {
  ops.query_device_ex = query_device;
  ops.query_port = query_port;
  ops.query_rt_values = query_clock;
}

}  // namespace sv::provider
