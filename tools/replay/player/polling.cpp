// The step that polls a CQ and compares what comes.
#include <arpa/inet.h>

#include <algorithm>
#include <list>

#include "sim/os/text.h"
#include "tools/replay/player/steps.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/trace.h"

namespace sv::tools::replay {
namespace {

using sim::concat;
using step::Completion;

// Bytes that show a field which the provider has left unwritten.
constexpr int kUnwritten = 0x6B;

std::string opcode_name(ibv_wc_opcode opcode) {
  const std::string_view name = words::completion_opcodes().name(opcode);
  return name == "unknown" ? std::to_string(static_cast<uint32_t>(opcode)) : std::string(name);
}

std::string describe(const Completion& wc) {
  std::string text = concat("wr_id ", wc.wr_id, ", ", words::statuses().name(wc.status));
  if (wc.opcode) text += ", opcode " + opcode_name(*wc.opcode);
  if (wc.opcode_not) text += ", opcode not " + opcode_name(*wc.opcode_not);
  if (wc.byte_len) text += concat(", byte_len ", *wc.byte_len);
  if (wc.imm) text += concat(", imm ", *wc.imm);
  if (wc.grh) text += *wc.grh ? ", a GRH" : ", no GRH";
  if (!wc.qp.empty()) text += ", qp " + wc.qp;
  if (!wc.src_qp.empty()) text += ", src_qp " + wc.src_qp;
  return text;
}

class Poller {
 public:
  Poller(Objects& objects, const step::Poll& poll)
      : objects_(objects),
        poll_(poll),
        cq_(objects.cqs.handle(poll.cq)),
        awaited_(poll.expect.begin(), poll.expect.end()) {
    for (const Completion& expected : awaited_) left_ += expected.count;
  }

  void run() {
    const auto is_done = [this] { return take_awaited(); };
    if (left_ > 0 && !objects_.world.wait_for(poll_.within, is_done)) {
      differ(describe(awaited_.front()), "nothing within " + write_duration(poll_.within));
    }
    if (poll_.more) return;
    objects_.world.settle();
    const int count = call(poll_.budget);
    if (poll_.fails != (count < 0))
      differ(poll_.fails ? "a negative return" : "nothing more", returned(count));
  }

 private:
  [[noreturn]] void differ(const std::string& expected, const std::string& actual) const {
    throw Difference{concat("completion ", taken_ + 1, " of CQ \"", poll_.cq, "\""), expected,
                     actual};
  }

  static std::string returned(int count) { return concat("ibv_poll_cq returned ", count); }

  bool take_awaited() {
    while (left_ > 0) {
      const int count =
          call(poll_.more || poll_.fails ? std::min<uint64_t>(poll_.budget, left_) : poll_.budget);
      if (count < 0) differ(describe(awaited_.front()), returned(count));
      if (count == 0) return false;
    }
    return true;
  }

  int call(size_t budget) {
    // One entry more than is asked for, so that a provider which overruns is seen to.
    std::vector<ibv_wc> entries(budget + 1);
    std::memset(entries.data(), kUnwritten, entries.size() * sizeof(ibv_wc));
    const int count = ibv_poll_cq(cq_, static_cast<int>(budget), entries.data());
    if (count > static_cast<int>(budget))
      differ(concat("at most ", budget, " from one call"), returned(count));
    for (int index = 0; index < count; ++index) take(entries[index]);
    return count;
  }

  std::string qp_name(uint32_t number) const {
    const std::string name =
        objects_.qps.name_where([&](const Qp& qp) { return qp.number == number; });
    return name.empty() ? concat("number ", number) : name;
  }

  // With the fields that `expected` has, so that the two can be read side by side.
  Completion seen_as(const Completion& expected, const ibv_wc& wc) const {
    Completion seen{.wr_id = wc.wr_id, .status = wc.status};
    if (expected.opcode) seen.opcode = wc.opcode;
    if (expected.opcode_not) {
      (wc.opcode == *expected.opcode_not ? seen.opcode : seen.opcode_not) = expected.opcode_not;
    }
    if (expected.byte_len) seen.byte_len = wc.byte_len;
    if (expected.imm && (wc.wc_flags & IBV_WC_WITH_IMM) != 0) seen.imm = ntohl(wc.imm_data);
    if (expected.grh) seen.grh = (wc.wc_flags & IBV_WC_GRH) != 0;
    if (!expected.qp.empty()) seen.qp = is_qp(expected.qp, wc.qp_num);
    if (!expected.src_qp.empty()) seen.src_qp = is_qp(expected.src_qp, wc.src_qp);
    return seen;
  }

  // A number can belong to several names: on two devices, or after a destroy.
  std::string is_qp(const std::string& name, uint32_t number) const {
    return objects_.qps.at(name).number == number ? name : qp_name(number);
  }

  std::list<Completion>::iterator counterpart(const ibv_wc& wc) {
    const auto found =
        std::find_if(awaited_.begin(), awaited_.end(), [&](const Completion& expected) {
          const bool same_qp =
              expected.qp.empty() || objects_.qps.at(expected.qp).number == wc.qp_num;
          if (poll_.order == step::Order::per_qp) return same_qp;
          return poll_.order == step::Order::exact ||
                 (same_qp && wc.wr_id - expected.wr_id < expected.count);
        });
    return found == awaited_.end() ? awaited_.begin() : found;
  }

  void take(const ibv_wc& wc) {
    if (awaited_.empty()) {
      differ("nothing more",
             describe({.wr_id = wc.wr_id, .status = wc.status, .qp = qp_name(wc.qp_num)}));
    }
    const auto expected = counterpart(wc);
    const uint64_t skipped = wc.wr_id - expected->wr_id;
    if (poll_.order == step::Order::any && skipped > 0 && skipped < expected->count) {
      awaited_.insert(expected, *expected)->count = skipped;
      expected->wr_id += skipped;
      expected->count -= skipped;
    }
    const std::string actual = describe(seen_as(*expected, wc));
    if (actual != describe(*expected)) differ(describe(*expected), actual);
    ++taken_;
    --left_;
    ++expected->wr_id;
    if (--expected->count == 0) awaited_.erase(expected);
  }

  Objects& objects_;
  const step::Poll& poll_;
  ibv_cq* cq_;
  std::list<Completion> awaited_;
  uint64_t left_ = 0;
  uint64_t taken_ = 0;
};

}  // namespace

void play(Objects& objects, const step::Poll& poll) { Poller(objects, poll).run(); }

}  // namespace sv::tools::replay
