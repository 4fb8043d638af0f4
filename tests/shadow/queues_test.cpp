#include <doctest/doctest.h>

#include "cqe_source.h"
#include "shadow/completion_queue.h"
#include "shadow/receive_queue.h"
#include "shadow/send_queue.h"
#include "shadow/shared_receive_queue.h"

namespace sv::shadow {
namespace {

using hw::CqeKind;
using Ids = std::vector<uint64_t>;

// A CQ with one send queue, whose offsets and PSNs both wrap after two.
struct Queues {
  static constexpr uint32_t kFirst = 0U - 2;

  void post(uint64_t wr_id, bool signaled, uint32_t packets = 1) {
    sq.post({wr_id, 0, next_psn, packets, hw::Opcode::send, signaled});
    next_psn = next_psn + packets;
  }

  void write(CompletionQueue::Membership queue, CqeKind kind, uint32_t key,
             ibv_wc_status status = IBV_WC_SUCCESS) {
    device.unread.push_back({.member = queue.member,
                             .generation = queue.generation,
                             .key = key,
                             .kind = kind,
                             .status = static_cast<uint8_t>(status)});
  }

  Ids poll(uint32_t budget = 100) {
    Ids ids;
    cq.poll(device, budget, [&](const Completion& completion) { ids.push_back(completion.wr_id); });
    return ids;
  }

  CompletionQueue cq;
  CqeSource device;
  SendQueue sq{hw::Qpn(1), 4, hw::WqeOffset(kFirst)};
  CompletionQueue::Membership sends = cq.attach(sq);
  hw::Psn next_psn{kFirst};
};

TEST_CASE_FIXTURE(Queues, "a CQE by offset walks past unsignaled WRs, across the wrap") {
  Ids passed;
  sq.on_walked_past = [&](const SendEntry& entry) { passed.push_back(entry.wr_id); };
  for (uint64_t wr_id = 1; wr_id <= 4; ++wr_id) post(wr_id, wr_id == 4);
  write(sends, CqeKind::send_by_offset, kFirst + 3);
  CHECK(sq.room() == 0);
  CHECK(poll(1) == Ids{4});
  CHECK(passed == Ids{1, 2, 3});
  CHECK(sq.room() == 4);
}

TEST_CASE_FIXTURE(Queues, "a CQE by PSN covers the WRs that have ended, across the wrap") {
  post(1, true);
  post(2, true, 3);
  post(3, true, 2);
  write(sends, CqeKind::send_by_psn, 2);
  CHECK(poll(1) == Ids{1});
  CHECK(poll() == Ids{2});
  write(sends, CqeKind::send_by_psn, 2, IBV_WC_REM_ACCESS_ERR);
  CHECK(poll() == Ids{3});
}

TEST_CASE_FIXTURE(Queues, "a stale CQE retires nothing") {
  post(1, true);
  post(2, true);
  SUBCASE("an offset behind a signaled WR") { write(sends, CqeKind::send_by_offset, kFirst + 1); }
  SUBCASE("an offset not yet posted") { write(sends, CqeKind::send_by_offset, kFirst + 2); }
  SUBCASE("a PSN already retired") { write(sends, CqeKind::send_by_psn, kFirst - 1); }
  SUBCASE("a PSN not yet posted") { write(sends, CqeKind::send_by_psn, 0); }
  SUBCASE("a halt beyond what was posted") { write(sends, CqeKind::send_terminal, kFirst + 3); }
  SUBCASE("an unknown queue") { write({7, sends.generation}, CqeKind::send_by_offset, kFirst); }
  SUBCASE("a past generation") { write({sends.member, 0}, CqeKind::send_by_offset, kFirst); }
  CHECK(poll().empty());
  CHECK(sq.room() == 2);
}

TEST_CASE_FIXTURE(Queues, "after an overrun, the WRs whose CQEs were lost are skipped") {
  ReceiveQueue rq(hw::Qpn(1), 4);
  const auto receives = cq.attach(rq);
  for (uint64_t wr_id = 1; wr_id <= 3; ++wr_id) {
    post(wr_id, true);
    rq.post(10 + wr_id);
  }
  write(sends, CqeKind::send_by_offset, kFirst + 1);
  write(receives, CqeKind::receive, 2);
  for (hw::Cqe& cqe : device.unread) cqe.follows_loss = true;
  CHECK(poll() == Ids{2, 13});
  CHECK(sq.room() == 3);
  CHECK(rq.room() == 4);
}

TEST_CASE_FIXTURE(Queues, "real CQEs come first, then send flushes, then receive flushes") {
  ReceiveQueue failed(hw::Qpn(1), 1);
  ReceiveQueue healthy(hw::Qpn(2), 1);
  failed.post(1);
  post(2, false);
  healthy.post(3);
  write(cq.attach(failed), CqeKind::receive_terminal, 1);
  write(sends, CqeKind::send_terminal, kFirst + 1);
  write(cq.attach(healthy), CqeKind::receive, 0);
  CHECK(poll() == Ids{3, 2, 1});
}

TEST_CASE_FIXTURE(Queues, "shared receives finish in any order, and an old tag takes nothing") {
  SharedReceiveQueue srq(2);
  SharedReceiver sharer(srq);
  const auto receives = cq.attach(sharer);
  const uint32_t first = srq.post(1);
  const uint32_t second = srq.post(2);
  write(receives, CqeKind::receive, second);
  CHECK(poll() == Ids{2});

  const uint32_t third = srq.post(3);
  REQUIRE(hw::slot_of_tag(third) == hw::slot_of_tag(second));
  write(receives, CqeKind::receive, second);
  CHECK(poll().empty());
  CHECK(srq.room() == 0);

  srq.resize(1000);
  CHECK(srq.room() == 998);
  write(receives, CqeKind::receive, first);
  write(receives, CqeKind::receive, third);
  CHECK(poll() == Ids{1, 3});
}

// Has nothing to say, and counts how often it is asked.
struct EmptyQueue final : WorkQueue {
  bool match(const hw::Cqe&) override { return ++visits == 0; }
  bool retire(const hw::Cqe&, Completion&) override { return ++visits == 0; }
  bool is_walking() const override { return ++visits == 0; }
  void halt(const hw::Cqe&) override { ++visits; }
  bool flush(Completion&) override { return ++visits == 0; }
  void clear() override {}

  mutable unsigned visits = 0;
};

TEST_CASE_FIXTURE(Queues, "a poll visits neither healthy nor drained queues") {
  EmptyQueue healthy;
  EmptyQueue drained;
  cq.attach(healthy);
  write(cq.attach(drained), CqeKind::send_terminal, 0);
  CHECK(poll().empty());
  REQUIRE(std::exchange(drained.visits, 0) != 0);

  post(1, true);
  write(sends, CqeKind::send_terminal, kFirst + 1);
  CHECK(poll() == Ids{1});
  CHECK(healthy.visits == 0);
  CHECK(drained.visits == 0);
  CHECK(cq.is_idle());
}

}  // namespace
}  // namespace sv::shadow
