#include <doctest/doctest.h>

#include <random>

#include "ends.h"

namespace sv::test {
namespace {

Bytes bytes_of(std::initializer_list<uint8_t> values) {
  Bytes bytes;
  for (const uint8_t value : values) bytes.push_back(std::byte{value});
  return bytes;
}

TEST_CASE("a WRITE with immediate has its BTH, RETH, ImmDt, payload and pad in that order") {
  const iovec payload = sim::piece("abc", 3);
  const Packet packet{.bth = {Service::rc, Operation::write_only_with_immediate, true, true,
                              hw::Qpn(0x010203), hw::Psn(0x040506)},
                      .reth = {0x1112131415161718, hw::Key(0x21222324), 3},
                      .immediate = htobe32(0x31323334),
                      .length = 3,
                      .payload = {&payload, 1}};
  Bytes bytes;
  sim::ib::encode(packet, bytes);
  CHECK(bytes == bytes_of({0x0b, 0xd0, 0xff, 0xff, 0,    1,    2,    3,    0x80, 4,    5,    6,
                           0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x17, 0x18, 0x21, 0x22, 0x23, 0x24,
                           0,    0,    0,    3,    0x31, 0x32, 0x33, 0x34, 'a',  'b',  'c',  0}));
}

TEST_CASE("any bytes are refused, or are a packet that encodes to as many and decodes the same") {
  std::mt19937 dice(1);
  int decoded = 0;
  for (int round = 0; round < 20000; ++round) {
    Bytes bytes(dice() % 13 * 4 + (round % 16 == 0 ? 1 : 0));
    for (std::byte& each : bytes) each = static_cast<std::byte>(dice());
    if (bytes.size() >= 4) {
      bytes[1] &= std::byte{0xf0};
      bytes[2] = bytes[3] = std::byte{0xff};
    }
    iovec payload{};
    const auto packet = sim::ib::decode(bytes, payload);
    if (!packet) continue;
    ++decoded;
    Bytes again;
    sim::ib::encode(*packet, again);
    REQUIRE(again.size() == bytes.size());
    const Packet second = sim::ib::decode(again, payload).value();
    REQUIRE((second.bth == packet->bth && second.reth == packet->reth &&
             second.aeth == packet->aeth && second.deth == packet->deth &&
             second.atomic == packet->atomic && second.immediate == packet->immediate));
  }
  CHECK(decoded > 1000);
}

constexpr sim::IpAddress kIpv4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1};
constexpr sim::IpAddress kIpv6{0x20, 0x01, 0x0d, 0xb8, 1};

Bytes sealed(const sim::ib::Flow& flow, uint32_t length) {
  Bytes bytes;
  sim::ib::encode({.bth = {.operation = Operation::send_only}, .length = length}, bytes);
  bytes.resize(bytes.size() + sim::ib::kIcrcBytes);
  seal(flow, bytes);
  return bytes;
}

bool passes(sim::ib::Flow flow, const Bytes& bytes) { return check_icrc(flow, bytes); }

TEST_CASE("the ICRC covers every byte but those that a router may change") {
  for (const sim::IpAddress& address : {kIpv4, kIpv6}) {
    const sim::ib::Flow flow{address, address};
    const Bytes bytes = sealed(flow, 16);
    std::vector<size_t> uncovered;
    for (size_t index = 0; index < bytes.size(); ++index) {
      Bytes damaged = bytes;
      damaged[index] ^= std::byte{1};
      if (passes(flow, damaged)) uncovered.push_back(index);
    }
    CHECK(uncovered == std::vector<size_t>{4});  // the BTH's congestion bits
    CHECK(passes({address, address, sim::ib::kRocePort, 0x20, 3}, bytes));
    CHECK(!passes({address, address, 50000}, bytes));
    sim::IpAddress other = address;
    ++other.back();
    CHECK(!passes({other, address}, bytes));
  }
}

TEST_CASE("the id and the flags of an IPv4 packet are found from its ICRC") {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const sim::ib::Flow sent{.source = kIpv4,
                             .destination = kIpv4,
                             .id = static_cast<uint16_t>(random()),
                             .may_fragment = random() % 2 == 0};
    sim::ib::Flow seen{.source = kIpv4, .destination = kIpv4, .id = 3};
    REQUIRE(check_icrc(seen, sealed(sent, random() % 4097)));
    CHECK((seen == sent));
  }
}

}  // namespace
}  // namespace sv::test
