// The responder is handed a past, a duplicate, an expected and a future packet of each kind.
#include <doctest/doctest.h>

#include "ends.h"

namespace sv::test {
namespace {

constexpr hw::Psn kFirst{hw::Psn::kModulus - 1};

struct Responding {
  Packet request(Operation operation, hw::Psn psn = kFirst, uint32_t length = 8) const {
    Packet packet{.bth = {target.attributes.service, operation, false, true, hw::Qpn(2), psn},
                  .xrc_srq = kSrq,
                  .deth = {kQkey, hw::Qpn(1)},
                  .reth = {0, kKey, length},
                  .atomic = {5},
                  .immediate = 9};
    if (packet.has(sim::ib::kPayload)) packet.length = length;
    packet.payload = {&payload, 1};
    return packet;
  }
  Packet answer(const Packet& packet) { return target.take(packet).response.value(); }
  bool answers(const Packet& packet, Syndrome syndrome, hw::Psn psn) {
    const Packet response = answer(packet);
    return response.aeth.syndrome == syndrome && response.bth.psn == psn;
  }
  bool refuses(const Packet& packet, Syndrome syndrome) {
    return answers(packet, syndrome, packet.bth.psn) && target.in_error;
  }
  bool is_untouched() const { return target.received.empty() && target.word(0) == 0; }

  Bytes ones = Bytes(1024, std::byte{1});
  iovec payload = sim::piece(ones.data(), ones.size());
  Target target{Service::rc, kFirst};
};

constexpr std::array kWholeMessages{Operation::send_only,    Operation::send_only_with_immediate,
                                    Operation::write_only,   Operation::send_only_with_invalidate,
                                    Operation::read_request, Operation::write_only_with_immediate,
                                    Operation::fetch_add,    Operation::compare_swap,
                                    Operation::atomic_write};

TEST_CASE("an expected request is carried out and answered, and its duplicate only answered") {
  for (const Operation operation : kWholeMessages) {
    CAPTURE(operation);
    Responding rc;
    rc.target.receives = 2;
    const Packet request = rc.request(operation);
    const Packet first = rc.answer(request);
    CHECK(first.aeth == sim::ib::Aeth{.msn = 1});
    CHECK(first.bth.psn == kFirst);
    CHECK(rc.target.state.expected_psn == hw::Psn(0));
    CHECK(rc.target.received.size() == (sim::info(request.opcode()).takes_receive ? 1 : 0));

    rc.target.received.clear();
    rc.target.memory = Bytes(Target::kMemoryBytes);
    const Packet second = rc.answer(request);
    CHECK(second.bth == first.bth);
    CHECK(second.aeth == first.aeth);
    CHECK(rc.is_untouched());
    CHECK(rc.target.counts[Counter::duplicate_request] == 1);
  }
}

TEST_CASE("a future request gets one NAK for its gap, and a past one changes nothing") {
  for (const Operation operation : kWholeMessages) {
    CAPTURE(operation);
    Responding rc;
    rc.target.receives = 2;
    CHECK(rc.answers(rc.request(operation, kFirst + 1), Syndrome::psn_sequence_error, kFirst));
    CHECK_FALSE(rc.target.take(rc.request(operation, kFirst + 2)).response);
    const Packet past = rc.request(operation, hw::Psn(kFirst.value() - 1000));
    CHECK(rc.target.take(past).response.has_value() != past.has(sim::ib::kAtomicEth));
    CHECK(rc.is_untouched());
    CHECK(rc.target.state.expected_psn == kFirst);

    CHECK(rc.answers(rc.request(operation), Syndrome::ack, kFirst));
    CHECK(rc.answers(rc.request(operation, kFirst + 5), Syndrome::psn_sequence_error, kFirst + 1));
  }
}

TEST_CASE_FIXTURE(Responding, "a duplicate atomic gets its saved result, and a READ new bytes") {
  target.memory[0] = std::byte{3};
  CHECK(answer(request(Operation::fetch_add)).original == 3);
  answer(request(Operation::read_request, kFirst + 1));
  CHECK(answer(request(Operation::fetch_add, kFirst + 2)).original == 8);
  CHECK(answer(request(Operation::fetch_add)).original == 3);
  Bytes read(8);
  sim::gather(answer(request(Operation::read_request, kFirst + 1)).payload, read);
  CHECK(read[0] == std::byte{13});
}

TEST_CASE_FIXTURE(Responding, "only the first packet of a WRITE says where it goes") {
  Packet first = request(Operation::write_first, kFirst, kMtu);
  first.reth = {16, kKey, kMtu + 8};
  Packet last = request(Operation::write_last, kFirst + 1);
  last.reth = {};
  CHECK(answer(first).aeth.msn == 0);
  CHECK(answer(last).aeth.msn == 1);
  CHECK(std::ranges::count(target.memory, std::byte{1}) == kMtu + 8);
  CHECK(target.word(8) == 0);
  CHECK(target.word(16 + kMtu) != 0);
}

TEST_CASE_FIXTURE(Responding, "with no receive the answer is an RNR NAK, and the rest is dropped") {
  const Packet response = answer(request(Operation::send_only));
  CHECK(response.aeth == sim::ib::Aeth{Syndrome::rnr_nak, 12, 0});
  CHECK_FALSE(target.take(request(Operation::write_only, kFirst + 1)).response);
  target.receives = 1;
  CHECK(answers(request(Operation::send_only), Syndrome::ack, kFirst));
}

TEST_CASE_FIXTURE(Responding, "what is refused is NAKed, and moves the QP to ERR") {
  target.receives = 1;
  Packet packet = request(Operation::write_only);
  Syndrome syndrome = Syndrome::invalid_request;
  std::optional<ibv_wc_status> receive;
  SUBCASE("a middle with no first") { packet = request(Operation::send_middle, kFirst, kMtu); }
  SUBCASE("a first that is short") { packet = request(Operation::send_first); }
  SUBCASE("a packet above the MTU") { packet = request(Operation::send_only, kFirst, kMtu + 4); }
  SUBCASE("less than was announced") { packet.reth.length = 12; }
  SUBCASE("no right in the QP") { target.attributes.access = IBV_ACCESS_REMOTE_READ; }
  SUBCASE("an unknown SRQ") {
    target.attributes.service = Service::xrc;
    packet.xrc_srq = kSrq + 1;
  }
  SUBCASE("a misaligned atomic") {
    packet = request(Operation::fetch_add);
    packet.reth.address = 4;
  }
  SUBCASE("a receive that is too short") {
    packet = request(Operation::send_only);
    target.receive_bytes = 7;
    receive = IBV_WC_LOC_LEN_ERR;
  }
  SUBCASE("a bad key") {
    packet = request(Operation::write_only_with_immediate);
    packet.reth.key = {};
    syndrome = Syndrome::remote_access_error;
    receive = IBV_WC_LOC_ACCESS_ERR;
  }
  CHECK(refuses(packet, syndrome));
  CHECK(target.failed_receive == receive);
  CHECK(is_untouched());
}

TEST_CASE_FIXTURE(Responding, "a bad key to invalidate fails the receive, with or without a NAK") {
  target.receives = 1;
  Packet packet = request(Operation::send_only_with_invalidate);
  packet.immediate = 0;
  SUBCASE("by default") { CHECK(refuses(packet, Syndrome::remote_access_error)); }
  SUBCASE("as mlx5") {
    target.behaviour.bad_invalidate_is_acked = true;
    CHECK(refuses(packet, Syndrome::ack));
  }
  CHECK(target.failed_receive == IBV_WC_MW_BIND_ERR);
}

TEST_CASE_FIXTURE(Responding, "a deferred request takes its PSN and a place, and acts later") {
  target.is_deferring = true;
  for (uint32_t index = 0; index < kDepth; ++index)
    CHECK(target.take(request(Operation::fetch_add, kFirst + index)).deferred);
  CHECK(is_untouched());
  CHECK(target.take(request(Operation::fetch_add), true).response.value().bth.psn == kFirst);
  CHECK(target.word(0) == 5);
  CHECK(target.take(request(Operation::read_request, kFirst + kDepth)).deferred);
  CHECK(refuses(request(Operation::read_request, kFirst + kDepth + 1), Syndrome::invalid_request));
}

TEST_CASE_FIXTURE(Responding, "UC gives up a message with a gap, and takes the next") {
  target.attributes.service = Service::uc;
  target.receives = 1;
  target.take(request(Operation::send_first, kFirst, kMtu));
  CHECK(target.take(request(Operation::send_last, kFirst + 2)).dropped ==
        sim::DropReason::out_of_sequence);
  CHECK_FALSE(target.take(request(Operation::send_only, kFirst + 3)).response);
  REQUIRE(target.received.size() == 1);
  CHECK(target.received[0].length == 8);
}

TEST_CASE_FIXTURE(Responding, "UD takes any PSN, but only its own Q_Key") {
  target.attributes.service = Service::ud;
  Packet packet = request(Operation::send_only, kFirst + 99);
  CHECK(target.take(packet).dropped == sim::DropReason::no_receive);
  target.receives = 2;
  CHECK(target.take(packet).dropped == sim::DropReason::none);
  packet.deth.qkey = kQkey + 1;
  CHECK(target.take(packet).dropped == sim::DropReason::wrong_qkey);
  REQUIRE(target.received.size() == 1);
  CHECK(target.received[0].length == 48);
}

}  // namespace
}  // namespace sv::test
