#include "tools/trace/format/settings.h"

#include <algorithm>
#include <span>

#include "sim/config/freedoms.h"
#include "tools/trace/fields/numbers.h"
#include "tools/trace/fields/slots.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/format/addresses.h"

namespace sv::tools {
namespace {

using sim::Limits;

Slot size_or_word(uint64_t& bytes) {
  static const Vocabulary words{"lock limit", {{"unlimited", 0}, {"rlimit", 1}}};
  const Slot size = slot::whole(bytes, 0, uint64_t{1} << 50);
  return {[&bytes, size](const json::Node& node) {
            if (looks_whole(node)) return size.read(node);
            if (node.text.find_first_of("0123456789") == 0)
              node.reject("expected a whole number of bytes, with no unit, not " + node.shown());
            bytes = words.read(node) == 0 ? sim::kUnlimited : sim::kAsRlimit;
          },
          [&bytes, size] {
            if (bytes < sim::kAsRlimit) return size.write();
            return json::Node::string(words.name(bytes == sim::kUnlimited ? 0 : 1));
          },
          [size](Definitions& parts) {
            return any_of({size.schema(parts), words.schema()});
          }};
}

Fields limit_fields(Limits& limits) {
  const auto limit = [&](std::string_view key, uint32_t Limits::*member, std::string_view help,
                         uint32_t least = 1) {
    return Field{key, slot::whole(limits.*member, least, Limits{}.*member), help};
  };
  return {
      limit("max_pd", &Limits::max_pd, "Protection domains."),
      limit("max_mr", &Limits::max_mr, "Memory regions."),
      limit("max_mw", &Limits::max_mw, "Memory windows.", 0),
      limit("max_ah", &Limits::max_ah, "Address handles.", 0),
      limit("max_cq", &Limits::max_cq, "Completion queues."),
      limit("max_cqe", &Limits::max_cqe, "Entries in one CQ."),
      limit("max_qp", &Limits::max_qp, "Queue pairs."),
      limit("max_qp_wr", &Limits::max_qp_wr, "WRs in one queue of a QP."),
      limit("max_sge", &Limits::max_sge, "Scatter/gather entries in one WR."),
      limit("max_send_sge", &Limits::max_send_sge, "The same in a send WR, if it is lower."),
      limit("max_recv_sge", &Limits::max_recv_sge, "The same in a receive, if it is lower."),
      limit("max_sge_rd", &Limits::max_sge_rd, "The same in a READ, if it is lower."),
      limit("max_inline_data", &Limits::max_inline_data, "Bytes of inline data in one WR.", 0),
      limit("max_rd_atomic", &Limits::max_rd_atomic, "READs and atomics in flight on a QP.", 0),
      limit("max_srq", &Limits::max_srq, "Shared receive queues.", 0),
      limit("max_srq_wr", &Limits::max_srq_wr, "WRs in one SRQ."),
      limit("max_mcast_grp", &Limits::max_mcast_grp, "Multicast groups.", 0),
      limit("max_mcast_qp_attach", &Limits::max_mcast_qp_attach, "QPs in one group.", 0),
      limit("max_dm_size", &Limits::max_dm_size, "Bytes of device memory.", 0),
      limit("max_msg_size", &Limits::max_msg_size, "Bytes in one message."),
      limit("completion_vectors", &Limits::completion_vectors, "Completion vectors."),
      {"memlock", size_or_word(limits.memlock),
       "Bytes that one process may lock, or rlimit for its RLIMIT_MEMLOCK."},
  };
}

Fields capability_fields(sim::Capabilities& has) {
  using slot::flag;
  return {
      {"uc", flag(has.uc), "UC QPs."},
      {"ud", flag(has.ud), "UD QPs."},
      {"xrc", flag(has.xrc), "XRC domains, QPs and SRQs."},
      {"srq", flag(has.srq), "Shared receive queues."},
      {"atomics", flag(has.atomics), "Atomic operations."},
      {"memory_windows", flag(has.memory_windows), "Memory windows."},
      {"on_demand_paging", flag(has.on_demand_paging), "On-demand paging."},
      {"device_memory", flag(has.device_memory), "Device memory."},
      {"multicast", flag(has.multicast), "Multicast."},
      {"immediate_data", flag(has.immediate_data), "SENDs and WRITEs with immediate data."},
      {"dmabuf", flag(has.dmabuf), "ibv_reg_dmabuf_mr takes a memfd, in place of a GPU's memory."},
      {"timestamps", flag(has.timestamps), "Completion timestamps."},
      {"solicited_arming", flag(has.solicited_arming), "Arming a CQ for solicited events only."},
  };
}

Slot failure_status(ibv_wc_status& status) {
  Slot slot = slot::word(status, words::statuses());
  slot.read = [&status, read = slot.read](const json::Node& node) {
    read(node);
    if (status == IBV_WC_SUCCESS) node.reject("an error cannot be reported as SUCCESS");
  };
  return slot;
}

Slot failure_errno(int& number) {
  Slot slot = slot::error_number(number);
  slot.read = [&number, read = slot.read](const json::Node& node) {
    read(node);
    if (number == 0) node.reject("a refusal needs an errno other than 0");
  };
  return slot;
}

Fields freedom_fields(sim::Behaviour& is) {
  Fields fields;
  for (const sim::Freedom& freedom : sim::kFreedoms)
    fields.push_back({freedom.key, slot::flag(is.*freedom.is_taken), freedom.help});
  return fields;
}

Fields behaviour_fields(sim::Behaviour& is) {
  using slot::flag;
  return {
      {"round_up_queues", flag(is.round_up_queues), "Queues and CQs grow to a power of two."},
      {"round_up_spares_a_slot", flag(is.round_up_spares_a_slot),
       "With round_up_queues, they grow to one less than a power of two."},
      {"free_slots_unpolled", flag(is.free_slots_unpolled),
       "A send slot is free once its WR has finished, with no poll."},
      {"keep_cqes_on_destroy", flag(is.keep_cqes_on_destroy),
       "Unpolled completions outlive their QP."},
      {"keep_cqes_on_reset", flag(is.keep_cqes_on_reset), "Unpolled completions outlive a RESET."},
      {"survive_cq_overrun", flag(is.survive_cq_overrun),
       "An overrun loses the entry and raises CQ_ERR, but the CQ works on."},
      {"retry_7_is_unlimited", flag(is.retry_7_is_unlimited), "retry_cnt 7 never runs out."},
      {"grh_flag_on_rc", flag(is.grh_flag_on_rc), "IBV_WC_GRH is set on connected QPs too."},
      {"check_atomics_at_post", flag(is.check_atomics_at_post),
       "Posting a misaligned atomic gives EINVAL."},
      {"any_atomic_length", flag(is.any_atomic_length), "An atomic's local length need not be 8."},
      {"check_opcodes_at_post", flag(is.check_opcodes_at_post),
       "An opcode that the QP's type lacks gives EINVAL. Otherwise it completes with "
       "LOC_QP_OP_ERR."},
      {"bad_invalidate_is_acked", flag(is.bad_invalidate_is_acked),
       "A SEND_WITH_INV with a bad key fails its receive, and succeeds at its sender."},
      {"drop_oversize_ud", flag(is.drop_oversize_ud),
       "A datagram above the MTU succeeds and goes nowhere."},
      {"ud_error_is_fatal", flag(is.ud_error_is_fatal), "A UD send error leads to ERR, not SQE."},
      {"send_error_is_solicited", flag(is.send_error_is_solicited),
       "A failed send fires a CQ that is armed for solicited events only."},
      {"post_in_error_wakes", flag(is.post_in_error_wakes),
       "A WR posted in ERR fires an armed CQ."},
      {"flush_receives_posted_in_error", flag(is.flush_receives_posted_in_error),
       "A receive that is posted in ERR is flushed."},
      {"bad_wr_in_reset", flag(is.bad_wr_in_reset),
       "A post that is refused for the QP's state sets bad_wr."},
      {"comm_est_event", flag(is.comm_est_event), "The first message in RTR raises COMM_EST."},
      {"last_wqe_event", flag(is.last_wqe_event),
       "A QP on an SRQ raises QP_LAST_WQE_REACHED when it enters ERR."},
      {"responder_error_events", flag(is.responder_error_events),
       "A responder that refuses a request raises QP_ACCESS_ERR or QP_REQ_ERR."},
      {"copy_on_fork", flag(is.copy_on_fork),
       "The kernel says that ibv_fork_init is not needed, as it does from Linux 5.12."},
      {"hold_early_sends", flag(is.hold_early_sends),
       "On iWARP, a SEND of the side that accepted waits until its peer has sent."},
      {"hold_early_rdma", flag(is.hold_early_rdma), "So do its WRITEs and READs, too."},
      {"read_sink_needs_remote_write", flag(is.read_sink_needs_remote_write),
       "On iWARP, the local buffer of a READ needs IBV_ACCESS_REMOTE_WRITE."},
      {"error_fields", slot::word(is.error_fields, words::error_fields()),
       "What a failed completion holds in the fields that mean nothing."},
      {"post_in_error_errno", slot::error_number(is.post_in_error_errno),
       "What posting in ERR gives; 0 accepts the WR and flushes it."},
      {"send_before_rts_errno", failure_errno(is.send_before_rts_errno),
       "What posting a send before RTS gives."},
      {"too_many_sges_errno", failure_errno(is.too_many_sges_errno),
       "What posting a send with too many SGEs gives."},
      {"send_key_status", failure_status(is.send_key_status),
       "The status of a SEND or WRITE whose buffer has a bad key."},
      {"short_receive_is_operational", flag(is.short_receive_is_operational),
       "A receive that is too short gives the sender REM_OP_ERR."},
      {"short_receive_status", failure_status(is.short_receive_status),
       "The receiver's status when its buffer is too short."},
      {"receive_key_status", failure_status(is.receive_key_status),
       "The receiver's status when its buffer has a bad key."},
      {"invalid_request_status", failure_status(is.invalid_request_status),
       "The requester's status after an invalid-request NAK."},
  };
}

Fields allowance_fields(sim::Allowances& allowances) {
  Fields fields;
  for (size_t index = 0; index < allowances.size(); ++index) {
    const auto& [key, help] = sim::kAllowances[index];
    fields.push_back({key, slot::flag(allowances[index]), help});
  }
  return fields;
}

Slot gids_slot(sim::DeviceConfig& device) {
  return slot::list(
      {[&device](size_t size) {
         device.gid_count = size;
         device.gids = {};
       },
       [&device] { return device.gid_count; },
       [&device](size_t index) { return slot::word(device.gids.at(index), words::gid_slots()); }},
      sim::kMaxGidSlots, "GIDs");
}

}  // namespace

void check_settings(const json::Node& node, const sim::DeviceConfig& device) {
  const sim::Capabilities& has = device.capabilities;
  if (device.is_iwarp() && (device.link_layer != sim::LinkLayer::ethernet || has.uc || has.ud ||
                            has.xrc || has.multicast)) {
    node.reject(
        "iWARP needs the link layer ethernet, and has no uc, ud, xrc or multicast: start from the "
        "profile iwarp");
  }
  if (device.link.queue_bytes != 0 && device.link.rate == 0)
    node.reject("a link's queue fills only if it has a rate");
  const auto gids = device.gid_slots();
  if (std::ranges::all_of(gids, [](sim::GidSlot slot) { return slot == sim::GidSlot::empty; })) {
    node.reject("gids needs an entry that is not empty");
  }
}

Fields settings_fields(sim::DeviceConfig& device) {
  return {
      {"link_layer", slot::word(device.link_layer, words::link_layers()),
       "On ethernet there are no LIDs, and every address needs a GRH."},
      {"transport", slot::word(device.transport, words::transports()),
       "That of InfiniBand, which RoCE has too, or iWARP."},
      {"gids", gids_slot(device), "The GID table of a RoCE port, before the device's addresses."},
      {"mtu", slot::mtu(device.mtu), "The ports' active MTU."},
      {"ports", slot::whole(device.ports, 1, sim::kMaxPorts), "The number of ports."},
      {"link",
       slot::object(link_fields(device.link.speed, device.link.width, device.link.rate) +
                        Fields{{"delay", slot::duration(device.link.delay),
                                "What a packet takes between the port and the switch."},
                               {"queue", slot::whole(device.link.queue_bytes, 0, UINT32_MAX),
                                "The bytes that may wait to come in, beyond which they are lost; 0 "
                                "holds senders back."}},
                    "a link"),
       "What each port's link is like."},
      {"limits", slot::object(limit_fields(device.limits), "limits"),
       "Each can be lowered from its default."},
      {"capabilities", slot::object(capability_fields(device.capabilities), "capabilities"),
       "What is switched off is not advertised, and gives EOPNOTSUPP."},
      {"behaviour",
       slot::object(freedom_fields(device.behaviour) + behaviour_fields(device.behaviour),
                    "behaviour"),
       "The respects in which real devices differ.", Need::optional, "behavior"},
      {"allowances", slot::object(allowance_fields(device.allowances), "allowances"),
       "Waits and short cuts that hide a race in a program."},
  };
}

}  // namespace sv::tools
