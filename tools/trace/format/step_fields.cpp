// The keys of each kind of step.
#include "tools/trace/fields/slots.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/format/rules.h"
#include "tools/trace/format/steps.h"

namespace sv::tools {
namespace {

using namespace step;
using json::Node;
using slot::flag;
using slot::whole;
using slot::word;

constexpr Need kRequired = Need::required;
constexpr uint32_t kMaxCount = 1U << 20;
constexpr uint32_t kMaxRegionSize = 1U << 30;
constexpr size_t kMaxListSize = 10000;

class Tables {
 public:
  explicit Tables(Scope& scope) : scope_(&scope) {}

  Fields operator()(RegMr& mr) const {
    return Fields{name(mr.name, "region"),
                  {"size", whole(mr.size, 1, kMaxRegionSize), "Its size in bytes."},
                  {"access", slot::word_set(mr.access, words::rights()), "Its rights."}} +
           home(mr.home);
  }

  Fields operator()(AllocMw& mw) const { return Fields{name(mw.name, "window")} + home(mw.home); }

  Fields operator()(CreateCq& cq) const {
    return {name(cq.name, "CQ"),
            device(cq.device),
            {"size", whole(cq.size, 0, INT32_MAX), "How many completions it holds."},
            {"vector", whole(cq.vector, 0, INT32_MAX), "Its completion vector."}};
  }

  Fields operator()(CreateSrq& srq) const {
    return Fields{name(srq.name, "SRQ"),
                  {"size", whole(srq.size), "How many receives it holds."},
                  {"limit", whole(srq.limit), "Below this many, SRQ_LIMIT_REACHED is raised."}} +
           home(srq.home);
  }

  Fields operator()(CreateQp& qp) const {
    return Fields{name(qp.name, "QP")} + home(qp.home) + shape(qp.shape);
  }

  Fields operator()(Connect& connect) const {
    return Fields{qp(connect.qp),
                  {"to", known(connect.to, "QP"), "Its peer. A UD QP needs none."},
                  {"state", word(connect.state, words::qp_states()), "Where to stop."}} +
           connection(connect.connection);
  }

  Fields operator()(Pair& pair) const {
    const auto device = [scope = scope_](uint32_t& index) {
      return slot::device(index, scope->context.config);
    };
    const auto text = [](std::string& name) { return slot::text(name); };
    return Fields{{"qps", slot::list(pair.qps, 2, "names", text), "The names of the two QPs."},
                  {"devices", slot::list(pair.devices, 2, "ends", device), "The device of each."}} +
           shape(pair.shape) + connection(pair.connection);
  }

  Fields operator()(ModifyQp& modify) const {
    return {qp(modify.qp),
            {"state", word(modify.state, words::qp_states()), "The new state.", kRequired}};
  }

  Fields operator()(Destroy& destroy) const {
    return {{"qp", known(destroy.qp, "QP"), "A QP. Its CQs and its region stay."},
            {"cq", known(destroy.cq, "CQ"), "A CQ."},
            {"srq", known(destroy.srq, "SRQ"), "An SRQ."},
            {"mr", known(destroy.mr, "region"), "A region. Its bytes can still be checked."}};
  }

  Fields operator()(PostSend& post) const {
    return {qp(post.qp),
            {"wrs", records(post.wrs, "a send WR", "sends"), "One list of WRs.", kRequired},
            bad_wr(post.bad_wr)};
  }

  Fields operator()(PostRecv& post) const {
    return {{"qp", known(post.qp, "QP"), "The QP to post to."},
            {"srq", known(post.srq, "SRQ"), "Or the SRQ."},
            {"wrs", records(post.wrs, "a receive WR", "receives"), "One list of WRs.", kRequired},
            bad_wr(post.bad_wr)};
  }

  Fields operator()(Poll& poll) const {
    return {cq(poll.cq),
            {"budget", whole(poll.budget, 1, kMaxCount), "How many entries each call asks for."},
            {"expect", records(poll.expect, "a completion", "completions"), "All that must come."},
            {"order", word(poll.order, words::orders()), "How strictly their order is held."},
            {"more", flag(poll.more), "Take only what is expected, and leave the rest."},
            {"fails", flag(poll.fails), "Polling must end in a negative return."},
            within(poll.within)};
  }

  Fields operator()(ReqNotify& arm) const {
    return {cq(arm.cq), {"solicited", flag(arm.solicited), "For solicited completions only."}};
  }

  Fields operator()(ExpectCqEvents& events) const {
    return {
        cq(events.cq), {"count", whole(events.count), "Exactly how many."}, within(events.within)};
  }

  Fields operator()(ExpectAsyncEvents& events) const {
    return {device(events.device),
            {"expect", records(events.expect, "an event", "events"),
             "All that must come, in any order."},
            within(events.within)};
  }

  Fields operator()(ExpectState& expect) const {
    return {qp(expect.qp),
            {"state", word(expect.state, words::qp_states()), "Its state.", kRequired},
            within(expect.within)};
  }

  Fields operator()(ExpectPort& expect) const {
    return {device(expect.device),
            port(expect.port),
            {"state", word(expect.state, words::port_states()), "Its state.", kRequired},
            within(expect.within)};
  }

  Fields operator()(Write& write) const { return bytes(write.bytes); }

  Fields operator()(ExpectMemory& expect) const {
    return bytes(expect.bytes) +
           Fields{{"flipped_bits", whole(expect.flipped_bits), "How many bits must differ."},
                  within(expect.within)};
  }

  Fields operator()(ExpectCounter& expect) const {
    return {
        device(expect.device),
        {"counter", word(expect.counter, words::counters()), "Summed over the ports.", kRequired},
        {"min", whole(expect.min, 0, UINT64_MAX), "Its least value."},
        {"max", whole(expect.max, 0, UINT64_MAX), "Its greatest value."}};
  }

  Fields operator()(Advance& advance) const {
    return {{"by", slot::duration(advance.by), "How much time passes.", kRequired}};
  }

  Fields operator()(AddFault& add) const {
    return {{"rule", rule_slot(add.rule, scope_->context), "The rule to arm.", kRequired}};
  }

  Fields operator()(RemoveFault& remove) const {
    return {{"name", known(remove.name, "rule"), "The rule's name.", kRequired}};
  }

  Fields operator()(Repeat& repeat) const {
    return {{"times", whole(repeat.times, 1, kMaxCount), "How often.", kRequired},
            {"steps", steps_slot(repeat.steps, *scope_), "What is repeated.", kRequired}};
  }

  Fields operator()(Work& work) const {
    return {{"wr_id", whole(work.wr_id, 0, UINT64_MAX), "Its id."},
            count(work.count),
            {"mr", known(work.mr, "region"), "The local region; by default the queue's own."},
            {"offset", whole(work.offset, 0, kMaxRegionSize), "Where in it."},
            {"length", whole(work.length, 0, kMaxRegionSize), "How many bytes."},
            {"sges", whole(work.sges, 0, 1024), "How many pieces they are cut into."},
            {"bad_lkey", flag(work.bad_lkey), "Use a key that was never given out."}};
  }

  Fields operator()(SendWork& send) const {
    return (*this)(send.work) +
           Fields{
               {"opcode", word(send.opcode, words::opcodes()), "What it does."},
               {"signaled", flag(send.signaled), "IBV_SEND_SIGNALED; set by default."},
               {"inline", flag(send.inline_data), "IBV_SEND_INLINE."},
               {"fence", flag(send.fence), "IBV_SEND_FENCE."},
               {"solicited", flag(send.solicited), "IBV_SEND_SOLICITED."},
               {"imm", whole(send.imm), "The immediate value."},
               {"to", known(send.to, "QP"), "Where a datagram goes; by default to the peer."},
               {"qkey", whole(send.qkey), "A datagram's Q_Key."},
               {"remote_mr", known(send.remote_mr, "region"),
                "The remote region; by default the peer's."},
               {"remote_offset", whole(send.remote_offset), "Where in it."},
               {"bad_rkey", flag(send.bad_rkey), "Use a remote key that was never given out."},
               {"mw", known(send.mw, "window"), "The window to bind, invalidate or go through."},
               {"compare", whole(send.compare, 0, UINT64_MAX), "What compare-and-swap looks for."},
               {"swap", whole(send.swap, 0, UINT64_MAX), "What it puts in its place."},
               {"add", whole(send.add, 0, UINT64_MAX), "What fetch-and-add adds."},
           };
  }

  Fields operator()(Completion& wc) const {
    return {
        {"wr_id", whole(wc.wr_id, 0, UINT64_MAX), "The WR's id.", kRequired},
        count(wc.count),
        {"status", word(wc.status, words::statuses()), "SUCCESS, if left out."},
        {"opcode", word(wc.opcode, words::completion_opcodes()), "Its opcode."},
        {"opcode_not", word(wc.opcode_not, words::completion_opcodes()), "What its opcode is not."},
        {"byte_len", whole(wc.byte_len), "Its length."},
        {"imm", whole(wc.imm), "Its immediate value."},
        {"grh", flag(wc.grh), "Whether IBV_WC_GRH is set."},
        {"qp", known(wc.qp, "QP"), "The QP that it belongs to."},
        {"src_qp", known(wc.src_qp, "QP"), "The QP that sent the datagram."}};
  }

  Fields operator()(AsyncEvent& event) const {
    return {{"event", word(event.event, words::async_events()), "Its type.", kRequired},
            {"of", slot::text(event.of), "The QP, CQ or SRQ that it names."}};
  }

 private:
  Slot known(std::string& member, std::string_view noun) const {
    Slot slot = slot::text(member);
    slot.read = [scope = scope_, noun, read = slot.read](const Node& node) {
      read(node);
      const auto& names = scope->names[noun];
      if (!names.contains(node.text))
        node.reject(unknown(noun, node.text, {names.begin(), names.end()}));
    };
    return slot;
  }

  Field name(std::string& member, std::string_view noun) const {
    Slot slot = slot::text(member);
    slot.read = [scope = scope_, noun, read = slot.read](const Node& node) {
      read(node);
      if (node.text.empty()) node.reject("a name cannot be empty");
      scope->names[noun].insert(node.text);
    };
    return {"name", slot, "Later steps use it.", kRequired};
  }

  template <class Item>
  Slot records(std::vector<Item>& items, std::string_view noun, std::string_view plural) const {
    return slot::list(items, kMaxListSize, plural, [tables = *this, noun](Item& item) {
      return slot::record(item, noun, tables);
    });
  }

  Field qp(std::string& name) const { return {"qp", known(name, "QP"), "The QP.", kRequired}; }
  Field cq(std::string& name) const { return {"cq", known(name, "CQ"), "The CQ.", kRequired}; }
  Field device(uint32_t& index) const {
    return {"device", slot::device(index, scope_->context.config), "The first, if left out."};
  }
  static Field port(uint32_t& number) { return {"port", whole(number, 1, UINT8_MAX), "The port."}; }
  static Field within(sim::Duration& limit) {
    return {"within", slot::duration(limit), "How much time may pass while it waits."};
  }
  static Field count(uint32_t& number) {
    return {"count", whole(number, 1, kMaxCount), "This many, with rising ids."};
  }
  static Field bad_wr(std::optional<uint64_t>& id) {
    return {"bad_wr", whole(id, 0, UINT64_MAX), "The id of the WR that must be refused."};
  }

  Fields home(Home& home) const {
    return {device(home.device), {"pd", slot::text(home.pd), "Names another protection domain."}};
  }

  Fields shape(QpShape& shape) const {
    return {{"type", word(shape.type, words::qp_types()), "RC, UC or UD."},
            {"send_cq", known(shape.send_cq, "CQ"), "By default a new one, NAME.send."},
            {"recv_cq", known(shape.recv_cq, "CQ"), "By default a new one, NAME.recv."},
            {"srq", known(shape.srq, "SRQ"), "Where its receives come from."},
            {"max_send_wr", whole(shape.max_send_wr), "The size of the send queue."},
            {"max_recv_wr", whole(shape.max_recv_wr), "The size of the receive queue."},
            {"max_sge", whole(shape.max_sge), "The most pieces in one WR."},
            {"max_inline_data", whole(shape.max_inline_data), "The most inline bytes in one WR."},
            {"signal_all", flag(shape.signal_all), "Every send yields a completion."}};
  }

  static Fields connection(Connection& path) {
    return {
        port(path.port),
        {"mtu", slot::mtu(path.mtu), "The path MTU."},
        {"psn", whole(path.psn, 0, 0xFFFFFF), "The first PSN, in both directions."},
        {"timeout", whole(path.timeout, 0, 31), "The code of the ACK timeout."},
        {"retry_cnt", whole(path.retry_cnt, 0, 7), "Resends after a timeout."},
        {"rnr_retry", whole(path.rnr_retry, 0, 7), "Resends after an RNR NAK; 7 is no limit."},
        {"min_rnr_timer", whole(path.min_rnr_timer, 0, 31),
         "The code of the wait that it asks for."},
        {"max_rd_atomic", whole(path.max_rd_atomic, 0, UINT8_MAX), "READs and atomics in flight."},
        {"access", slot::word_set(path.access, words::rights()), "What its peer may do."},
        {"qkey", whole(path.qkey), "A UD QP's Q_Key."}};
  }

  Fields bytes(Bytes& bytes) const {
    return {
        {"mr", known(bytes.mr, "region"), "The region.", kRequired},
        {"offset", whole(bytes.offset), "Where in it."},
        {"length", whole(bytes.length, 0, kMaxRegionSize), "How many bytes."},
        {"byte", whole(bytes.byte, 0, UINT8_MAX), "One value throughout."},
        {"value", whole(bytes.value, 0, UINT64_MAX), "One 64-bit word."},
        {"from", known(bytes.from, "region"), "What this region held when it was made."},
        {"from_offset", whole(bytes.from_offset), "Where in that region; by default `offset`."}};
  }

  Scope* scope_;
};

}  // namespace

Fields step_fields(step::Action& action, Scope& scope) { return std::visit(Tables(scope), action); }

}  // namespace sv::tools
