// Under any mix of packet faults, RC delivers each message once, whole and in order, or fails
// with the right status.
#include <arpa/inet.h>
#include <doctest/doctest.h>
#include <rapidcheck.h>

#include <deque>

#include "armed.h"
#include "fixture/pair.h"

namespace sv::test {
namespace {

using namespace fixture;

constexpr size_t kMostMessages = 12;
constexpr size_t kSlotSize = 2048;
constexpr size_t kWordOffset = kMostMessages * kSlotSize;  // what the atomics count in
constexpr uint8_t kRetries = 7;

template <class Value>
Value any_in(Value first, Value last) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<Value>(first, last + 1));
}

template <class Value>
Value any_of(const std::vector<Value>& values) {
  return values[any_in<size_t>(0, values.size() - 1)];
}

// Message `id` uses slot `id` of both buffers.
struct Message {
  ibv_wr_opcode opcode =
      any_of<ibv_wr_opcode>({IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_WRITE,
                             IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD});
  size_t length =
      is_atomic() ? sizeof(uint64_t) : any_of<size_t>({any_in<size_t>(0, kSlotSize), 0, 256, 257});
  bool signaled = any_in(0, 1) == 1;

  bool is_atomic() const { return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD; }
  bool takes_receive() const {
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
};

struct Fault {
  std::string action = any_of<std::string>({"drop", "corrupt", "duplicate", "reorder", "delay"});
  std::string selector = any_of<std::string>({R"("probability": 0.05)", R"("probability": 0.3)",
                                              R"("nth": )" + std::to_string(any_in(1, 12)),
                                              R"("every": )" + std::to_string(any_in(2, 7)),
                                              R"("after": )" + std::to_string(any_in(0, 30))});
  std::string kinds =
      any_of<std::string>({R"("data")", R"("ack")", R"("nak")", R"("read_response")",
                           R"(["data", "ack", "nak", "read_response"])"});
  std::string direction = any_of<std::string>({"out", "in"});
  int microseconds = any_in(1, 600);

  bool takes_time() const { return action == "delay" || action == "reorder"; }
  std::string text() const {
    return R"({"on": "packet", "match": {"kind": )" + kinds + R"(, "direction": ")" + direction +
           R"("}, )" + selector + R"(, "do": ")" + action + "\"" +
           (action == "delay" ? R"(, "for": ")" + std::to_string(microseconds) + "us\"}" : "}");
  }
};

class Exchange {
 public:
  Exchange(std::vector<Message> messages, uint32_t psn)
      : messages_(std::move(messages)),
        pair_({.path = {.psn = psn, .mtu = IBV_MTU_256, .timeout = 6, .retry = kRetries},
               .bytes = kWordOffset + sizeof(uint64_t)}) {
    messages_.back().signaled = true;
    remote().store_word(kWordOffset, 0);
  }

  // Gives how many succeeded.
  size_t run() {
    std::vector<Wr> list;
    list.reserve(messages_.size());
    for (size_t id = 0; id < messages_.size(); ++id) list.push_back(prepare(id));
    pair_.remote.qp.receive(messages_.size(), {});  // for a message that comes twice
    pair_.local.qp.post(list);
    const size_t succeeded = check_sender();
    RC_ASSERT(pair_.remote.qp.state() == IBV_QPS_RTS);
    pair_.remote.qp.move_to(IBV_QPS_ERR);  // so that no delayed packet lands during the checks
    check_memory(succeeded, check_receiver(succeeded));
    return succeeded;
  }

 private:
  Buffer& local() { return pair_.local.buffer; }
  Buffer& remote() { return pair_.remote.buffer; }

  Wr prepare(size_t id) {
    const Message& message = messages_[id];
    const size_t offset = id * kSlotSize;
    if (message.takes_receive()) pair_.remote.qp.receive(id, remote().sge(offset, kSlotSize));
    const Sges bytes = message.length == 0 ? Sges{} : local().sge(offset, message.length);
    Wr wr = message.is_atomic() ? Wr::fetch_add(id, bytes, remote().remote(kWordOffset), 1)
                                : Wr(id, message.opcode, bytes, remote().remote(offset));
    wr.get()->imm_data = htonl(id);
    return wr.signaled(message.signaled);
  }

  static ibv_wc next(const Cq& cq) {
    const std::vector<ibv_wc> one = cq.collect(1, 1);
    RC_ASSERT(one.size() == 1U);
    return one[0];
  }

  // Successes, then at most one RETRY_EXC_ERR, then a flush of each that is left.
  size_t check_sender() {
    for (size_t id = 0; id < messages_.size(); ++id) {
      const ibv_wc wc = next(pair_.local.send_cq);
      while (id < wc.wr_id && !messages_.at(id).signaled) ++id;
      RC_ASSERT(wc.wr_id == id);
      if (wc.status == IBV_WC_SUCCESS) {
        RC_ASSERT(messages_[id].signaled);
        continue;
      }
      RC_ASSERT(wc.status == IBV_WC_RETRY_EXC_ERR);
      const size_t left = messages_.size() - id - 1;
      RC_ASSERT(pair_.local.send_cq.take(left) == flushed(id + 1, left));
      RC_ASSERT(pair_.local.qp.state() == IBV_QPS_ERR);
      return id;
    }
    return messages_.size();
  }

  // Gives how many are known to have been delivered: more than succeeded, if ACKs were lost.
  size_t check_receiver(size_t succeeded) {
    size_t delivered = succeeded;
    for (size_t id = 0; id < messages_.size(); ++id) {
      if (!messages_[id].takes_receive()) continue;
      const ibv_wc wc = next(pair_.remote.recv_cq);
      RC_ASSERT(wc.wr_id == id);
      if (id >= succeeded && wc.status == IBV_WC_WR_FLUSH_ERR) continue;
      RC_ASSERT(wc.status == IBV_WC_SUCCESS);
      RC_ASSERT(ntohl(wc.imm_data) == id);
      RC_ASSERT(wc.byte_len == messages_[id].length);
      delivered = std::max(delivered, id + 1);
    }
    RC_ASSERT(next(pair_.remote.recv_cq).status == IBV_WC_WR_FLUSH_ERR);
    return delivered;
  }

  void check_memory(size_t succeeded, size_t delivered) {
    uint64_t atomics = 0;
    uint64_t atomics_done = 0;
    for (size_t id = 0; id < messages_.size(); ++id) {
      const Message& message = messages_[id];
      const size_t offset = id * kSlotSize;
      const bool fetches = message.is_atomic() || message.opcode == IBV_WR_RDMA_READ;
      Buffer& target = fetches ? local() : remote();
      if (id >= (fetches ? succeeded : delivered)) {
        target.accept(offset, message.length);
      } else if (message.is_atomic()) {
        target.expect_word(offset, atomics);
      } else {
        target.expect(offset, (fetches ? remote() : local()).bytes(offset, message.length));
      }
      atomics += message.is_atomic() ? 1 : 0;
      if (id < delivered) atomics_done = atomics;
    }
    RC_ASSERT(remote().word(kWordOffset) >= atomics_done);
    RC_ASSERT(remote().word(kWordOffset) <= atomics);
    remote().accept(kWordOffset, sizeof(uint64_t));
    RC_ASSERT(pair_.memory_as_expected().problem == "");
  }

  std::vector<Message> messages_;
  Pair pair_;
};

TEST_CASE("RC delivers each message once, whole and in order, or runs out of retries") {
  size_t recovered = 0;
  size_t failed = 0;
  CHECK(rc::check([&] {
    const std::vector<Message> messages(any_in<size_t>(1, kMostMessages));
    const std::vector<Fault> faults(any_in<size_t>(1, 4));
    Exchange exchange(messages, any_of<uint32_t>({0, 0xFFFFF8}));
    std::deque<Armed> rules;
    for (const Fault& fault : faults) {
      RC_LOG() << fault.text() << '\n';
      rules.emplace_back(fault.text());
    }
    const bool all_succeeded = exchange.run() == messages.size();

    // Giving up is right only if enough was lost, or if something was late on this real clock.
    int64_t lost = 0;
    int64_t late = 0;
    for (size_t index = 0; index < faults.size(); ++index) {
      if (faults[index].action == "duplicate") continue;
      (faults[index].takes_time() ? late : lost) += rules[index].fired();
    }
    RC_ASSERT(all_succeeded || late > 0 || lost > kRetries / 2);
    recovered += all_succeeded && lost > 0 ? 1 : 0;
    failed += all_succeeded ? 0 : 1;
  }));
  MESSAGE("recovered from loss in ", recovered, " cases, and gave up in ", failed);
  CHECK(recovered > 0);
  CHECK(failed > 0);
}

}  // namespace
}  // namespace sv::test
