// The requester's packets, and what the completer makes of each response to them.
#include <doctest/doctest.h>

#include "ends.h"

namespace sv::test {
namespace {

using Statuses = std::vector<ibv_wc_status>;
using Offsets = std::vector<uint32_t>;

constexpr hw::Psn kFirst{hw::Psn::kModulus - 2};

struct Requesting {
  void post(hw::Opcode opcode, uint32_t length = 8, bool fenced = false) {
    sender.post({.opcode = opcode, .buffer = Bytes(length), .fenced = fenced});
  }
  // The PSNs that go now, as distances from the first.
  Offsets sends() {
    Offsets offsets;
    for (const Packet& packet : sender.transmit()) offsets.push_back(packet.bth.psn.since(kFirst));
    return offsets;
  }
  void answer(int offset, Syndrome syndrome = Syndrome::ack,
              Operation operation = Operation::acknowledge, uint32_t length = 0) {
    const Bytes ones(length, std::byte{1});
    const iovec payload = sim::piece(ones.data(), length);
    sender.completer.receive({.bth = {.operation = operation, .psn = kFirst + offset},
                              .aeth = {syndrome, 12},
                              .length = length,
                              .payload = {&payload, 1}});
  }
  void answer_read(int offset, uint32_t length = 8) {
    answer(offset, Syndrome::ack, Operation::read_response_only, length);
  }

  Sender sender{Service::rc, kFirst};
};

TEST_CASE_FIXTURE(Requesting, "an ACK finishes all that ends by its PSN, and a stray one nothing") {
  post(hw::Opcode::send);
  post(hw::Opcode::rdma_write, 2 * kMtu);
  post(hw::Opcode::send);
  CHECK(sends() == Offsets{0, 1, 2, 3});
  answer(-1);
  answer(4);
  CHECK(sender.statuses.empty());
  answer(1);
  answer(1);
  answer(0);
  CHECK(sender.statuses.size() == 1);
  answer(3);
  CHECK(sender.statuses == Statuses(3, IBV_WC_SUCCESS));
  CHECK(sends().empty());
}

TEST_CASE_FIXTURE(Requesting, "a sequence NAK sends the requester back once, into a message") {
  post(hw::Opcode::send, 3 * kMtu);
  CHECK(sends() == Offsets{0, 1, 2});
  answer(-1, Syndrome::psn_sequence_error);
  answer(4, Syndrome::psn_sequence_error);
  CHECK(sends().empty());
  answer(1, Syndrome::psn_sequence_error);
  CHECK(sends() == Offsets{1, 2});
  answer(1, Syndrome::psn_sequence_error);
  CHECK(sends().empty());
}

TEST_CASE_FIXTURE(Requesting, "a READ takes its responses in order, and asks again for the rest") {
  post(hw::Opcode::rdma_read, 2 * kMtu + 8);
  CHECK(sends() == Offsets{0});
  answer_read(-1, kMtu);
  answer_read(0, kMtu);
  answer_read(0, kMtu);
  answer_read(2);
  CHECK(std::ranges::count(sender.work[0].buffer, std::byte{1}) == kMtu);
  const std::vector<Packet> again = sender.transmit();
  REQUIRE(again.size() == 1);
  CHECK(again[0].reth == sim::ib::Reth{kMtu, kKey, kMtu + 8});
  answer_read(1, kMtu);
  answer_read(2);
  CHECK(sender.statuses == Statuses{IBV_WC_SUCCESS});
}

TEST_CASE_FIXTURE(Requesting, "a later ACK does not stand in for an atomic's answer") {
  post(hw::Opcode::fetch_add);
  post(hw::Opcode::send);
  sends();
  answer(1);
  CHECK(sender.statuses.empty());
  CHECK(sends() == Offsets{0, 1});
  answer(0, Syndrome::ack, Operation::atomic_acknowledge);
  answer(0, Syndrome::ack, Operation::atomic_acknowledge);
  CHECK(sender.statuses == Statuses{IBV_WC_SUCCESS});
}

TEST_CASE_FIXTURE(Requesting, "a response of the wrong kind or length fails the WR") {
  post(hw::Opcode::rdma_read, 2 * kMtu);
  sends();
  SUBCASE("kind") {
    answer(0, Syndrome::ack, Operation::atomic_acknowledge);
    CHECK(sender.statuses == Statuses{IBV_WC_BAD_RESP_ERR});
  }
  SUBCASE("length") {
    answer_read(0, 2 * kMtu);
    CHECK(sender.statuses == Statuses{IBV_WC_LOC_LEN_ERR});
  }
}

TEST_CASE("a NAK finishes what is before it, and fails its own WR") {
  for (const auto& [syndrome, status] :
       {std::pair(Syndrome::invalid_request, IBV_WC_REM_INV_REQ_ERR),
        std::pair(Syndrome::remote_access_error, IBV_WC_REM_ACCESS_ERR),
        std::pair(Syndrome::remote_operational_error, IBV_WC_REM_OP_ERR)}) {
    Requesting rc;
    for (int count = 0; count < 3; ++count) rc.post(hw::Opcode::send);
    rc.sends();
    for (const int offset : {-1, 3, 1, 1, 2}) rc.answer(offset, syndrome);
    CHECK(rc.sender.statuses == Statuses{IBV_WC_SUCCESS, status});
  }
}

TEST_CASE_FIXTURE(Requesting, "an RNR NAK pauses for the responder's time, rnr_retry times") {
  post(hw::Opcode::send);
  for (int tries = 0; tries < 3; ++tries) {
    CHECK(sender.statuses.empty());
    CHECK(sends() == Offsets{0});
    answer(0, Syndrome::rnr_nak);
    answer(0, Syndrome::rnr_nak);
    sender.wait(std::chrono::microseconds(639));
    CHECK(sends().empty());
    sender.wait(std::chrono::microseconds(1));
  }
  CHECK(sender.statuses == Statuses{IBV_WC_RNR_RETRY_EXC_ERR});
}

TEST_CASE_FIXTURE(Requesting, "silence uses up retry_cnt, and progress refills it") {
  post(hw::Opcode::send);
  post(hw::Opcode::send);
  for (int tries = 0; tries < 2; ++tries) {
    CHECK(sends() == Offsets{0, 1});
    sender.wait(kTimeout);
  }
  answer(0);
  for (int tries = 0; tries < 3; ++tries) {
    CHECK(sends() == Offsets{1});
    sender.wait(kTimeout);
  }
  CHECK(sender.statuses == Statuses{IBV_WC_SUCCESS, IBV_WC_RETRY_EXC_ERR});
}

TEST_CASE_FIXTURE(Requesting, "a fence, and the read depth, wait for READs alone") {
  post(hw::Opcode::rdma_write);
  post(hw::Opcode::rdma_read, 8, true);
  post(hw::Opcode::send, 8, true);
  CHECK(sends() == Offsets{0, 1});
  answer_read(1);
  for (uint32_t count = 0; count <= kDepth; ++count) post(hw::Opcode::rdma_read);
  CHECK(sends() == Offsets{2, 3, 4, 5, 6});
  answer_read(3);
  CHECK(sends() == Offsets{7});
}

TEST_CASE("an opcode that the service lacks fails in its turn") {
  Sender sender(Service::ud, kFirst);
  sender.post({.opcode = hw::Opcode::send});
  sender.post({.opcode = hw::Opcode::rdma_read});
  CHECK(sender.transmit().size() == 1);
  CHECK(sender.statuses == Statuses{IBV_WC_SUCCESS, IBV_WC_LOC_QP_OP_ERR});
}

}  // namespace
}  // namespace sv::test
