// Steps that post work requests.
#include <arpa/inet.h>

#include <deque>

#include "sim/config/opcodes.h"
#include "tools/replay/player/steps.h"

namespace sv::tools::replay {
namespace {

constexpr uint32_t kUsualLength = 64;
constexpr uint32_t kKeyDamage = 0x5A5A00;
constexpr size_t kLongestList = size_t{1} << 20;

uint64_t address_of(const Region& region, uint64_t offset) {
  return reinterpret_cast<uintptr_t>(region.bytes.data()) + offset;
}

// A linked list of WRs, and the scatter/gather lists that they point to.
template <class Wr>
class WrList {
 public:
  // The bytes may lie outside the region: that is for the device to refuse.
  Wr& append(const step::Work& work, const Region& region, uint32_t copy, uint32_t length) {
    if (wrs_.size() == kLongestList) throw Error("a list holds at most 1048576 WRs");
    const uint64_t start = address_of(region, work.offset + uint64_t{copy} * length);
    std::vector<ibv_sge>& pieces = pieces_.emplace_back();
    for (uint64_t piece = 0; piece < work.sges && length > 0; ++piece) {
      const uint64_t from = length * piece / work.sges;
      const uint64_t to = length * (piece + 1) / work.sges;
      pieces.push_back({start + from, static_cast<uint32_t>(to - from),
                        region.lkey ^ (work.bad_lkey ? kKeyDamage : 0)});
    }
    Wr& wr = wrs_.emplace_back();
    if (wrs_.size() > 1) wrs_[wrs_.size() - 2].next = &wr;
    wr.wr_id = work.wr_id + copy;
    wr.sg_list = pieces.data();
    wr.num_sge = static_cast<int>(pieces.size());
    return wr;
  }

  template <class Post>
  void post(const char* verb, std::optional<uint64_t> expected_bad, Post call) {
    if (wrs_.empty()) return;
    Wr* bad = nullptr;
    const int result = call(&wrs_.front(), &bad);
    if (result != 0 && expected_bad && (bad == nullptr || bad->wr_id != *expected_bad)) {
      throw Difference{std::string("bad_wr of ") + verb, "wr_id " + std::to_string(*expected_bad),
                       bad == nullptr ? "not set" : "wr_id " + std::to_string(bad->wr_id)};
    }
    check_call(verb, result);
  }

 private:
  std::deque<Wr> wrs_;
  std::deque<std::vector<ibv_sge>> pieces_;
};

unsigned flags_of(const step::SendWork& send) {
  return (send.signaled ? IBV_SEND_SIGNALED : 0) | (send.inline_data ? IBV_SEND_INLINE : 0) |
         (send.fence ? IBV_SEND_FENCE : 0) | (send.solicited ? IBV_SEND_SOLICITED : 0);
}

class SendBuilder {
 public:
  SendBuilder(Objects& objects, const std::string& qp, const step::SendWork& send)
      : objects_(objects),
        qp_(objects.qps.at(qp)),
        send_(send),
        region_(send.work.mr.empty() ? qp : send.work.mr),
        peer_(send.to.empty() ? qp_.peer : send.to) {}

  void append_to(WrList<ibv_send_wr>& list, uint32_t copy) {
    const sim::OpcodeInfo& opcode = sim::info(send_.opcode);
    const bool is_word =
        opcode.transfer == sim::Transfer::atomic || send_.opcode == hw::Opcode::atomic_write;
    const uint32_t length = send_.work.length.value_or(is_word ? sizeof(uint64_t) : kUsualLength);
    const bool is_local = opcode.transfer == sim::Transfer::local;
    Region& region = objects_.regions.at(region_);
    // The post itself reads inline data, with no key to stop it.
    if (send_.inline_data) region.part(send_.work.offset + uint64_t{copy} * length, length);

    ibv_send_wr& wr = list.append(send_.work, region, copy, is_local ? 0 : length);
    wr.opcode = static_cast<ibv_wr_opcode>(opcode.wr_opcode);
    wr.send_flags = flags_of(send_);
    wr.imm_data = htonl(send_.imm);
    if (qp_.handle->qp_type == IBV_QPT_UD) {
      const Qp& to = objects_.qps.at(peer());
      wr.wr.ud = {objects_.address(qp_, to), to.number, send_.qkey};
    } else if (opcode.remote_access != 0) {
      aim(wr, opcode.transfer, uint64_t{copy} * length);
    } else if (send_.opcode == hw::Opcode::bind_mw) {
      bind(wr, region, length);
    } else if (is_local || send_.opcode == hw::Opcode::send_with_inv) {
      wr.invalidate_rkey = window().rkey;
    }
  }

 private:
  const std::string& peer() const {
    if (peer_.empty()) throw Error("this QP has no peer, so the WR needs \"to\"");
    return peer_;
  }

  Window& window() {
    if (send_.mw.empty()) throw Error("this opcode needs \"mw\"");
    return objects_.windows.at(send_.mw);
  }

  void aim(ibv_send_wr& wr, sim::Transfer transfer, uint64_t shift) {
    const Region& target = objects_.regions.at(send_.remote_mr.empty() ? peer() : send_.remote_mr);
    const uint64_t address = address_of(target, send_.remote_offset + shift);
    const uint32_t key =
        (send_.mw.empty() ? target.rkey : window().rkey) ^ (send_.bad_rkey ? kKeyDamage : 0);
    if (transfer != sim::Transfer::atomic) {
      wr.wr.rdma = {address, key};
    } else {
      const bool adds = send_.opcode == hw::Opcode::fetch_add;
      wr.wr.atomic = {address, adds ? send_.add : send_.compare, send_.swap, key};
    }
  }

  void bind(ibv_send_wr& wr, const Region& region, uint32_t length) {
    Window& bound = window();
    bound.rkey = ibv_inc_rkey(bound.rkey);
    wr.bind_mw = {bound.handle.get(),
                  bound.rkey,
                  {objects_.regions.handle(region_), address_of(region, send_.work.offset), length,
                   IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE}};
  }

  Objects& objects_;
  const Qp& qp_;
  const step::SendWork& send_;
  std::string region_;
  std::string peer_;
};

}  // namespace

void play(Objects& objects, const step::PostSend& post) {
  ibv_qp* qp = objects.qps.handle(post.qp);
  WrList<ibv_send_wr> list;
  for (const step::SendWork& send : post.wrs) {
    SendBuilder builder(objects, post.qp, send);
    for (uint32_t copy = 0; copy < send.work.count; ++copy) builder.append_to(list, copy);
  }
  list.post("ibv_post_send", post.bad_wr,
            [&](ibv_send_wr* first, ibv_send_wr** bad) { return ibv_post_send(qp, first, bad); });
}

void play(Objects& objects, const step::PostRecv& post) {
  const bool shared = post.qp.empty();
  const std::string& queue = shared ? post.srq : post.qp;
  WrList<ibv_recv_wr> list;
  for (const step::Work& work : post.wrs) {
    const Region& region = objects.regions.at(work.mr.empty() ? queue : work.mr);
    for (uint32_t copy = 0; copy < work.count; ++copy) {
      list.append(work, region, copy, work.length.value_or(kUsualLength));
    }
  }
  list.post(shared ? "ibv_post_srq_recv" : "ibv_post_recv", post.bad_wr,
            [&](ibv_recv_wr* first, ibv_recv_wr** bad) {
              return shared ? ibv_post_srq_recv(objects.srqs.handle(queue), first, bad)
                            : ibv_post_recv(objects.qps.handle(queue), first, bad);
            });
}

}  // namespace sv::tools::replay
