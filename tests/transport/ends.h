// The two ends of a connection, each with the least that its state machines need of a device.
#pragma once

#include <deque>
#include <map>

#include "sim/ib/network_headers.h"
#include "sim/transport/requester.h"
#include "sim/transport/responder.h"

namespace sv::test {

using sim::Counter;
using sim::ib::Bytes;
using sim::ib::Operation;
using sim::ib::Packet;
using sim::ib::Service;
using sim::ib::Syndrome;

inline constexpr uint32_t kMtu = 256;
inline constexpr uint32_t kDepth = 4;  // of READs and atomics
inline constexpr uint32_t kQkey = 7;
inline constexpr uint32_t kSrq = 0x123;
inline constexpr hw::Key kKey{0x4200};
inline constexpr sim::Duration kTimeout = std::chrono::milliseconds(1);

struct Work {
  hw::Opcode opcode{};
  Bytes buffer;
  uint64_t address = 0;
  uint32_t immediate = 0;
  uint64_t compare_or_add = 0;
  uint64_t swap = 0;
  bool fenced = false;
};

class Sender final : sim::transport::SendDevice {
 public:
  Sender(Service service, hw::Psn first, uint8_t retries = 2);

  void post(Work next);
  // Every packet that may go now. Their payloads lie in `work`.
  std::vector<Packet> transmit();
  // Moves the clock, and times out if that is due.
  void wait(sim::Duration duration);

  sim::Behaviour behaviour;
  sim::transport::SendQueue queue{64, sizeof(hw::SendWqe)};
  sim::transport::Completer completer{queue, behaviour, *this};
  std::deque<Work> work;
  std::vector<ibv_wc_status> statuses;  // by WQE
  std::map<Counter, uint64_t> counts;

 private:
  sim::Time now() override { return clock_; }
  std::optional<sim::Reason> scatter(hw::WqeOffset wqe, uint32_t offset, sim::PieceList payload,
                                     uint32_t length) override;
  void complete(hw::WqeOffset wqe) override { fail(wqe, IBV_WC_SUCCESS, {}); }
  void fail(hw::WqeOffset wqe, ibv_wc_status status, sim::Reason reason) override;
  void note_retry(sim::Waiting /*cause*/, uint8_t /*tries_left*/) override {}
  void count(Counter counter, uint64_t amount) override { counts[counter] += amount; }

  sim::transport::Requester requester_{queue, completer, behaviour, *this};
  std::deque<sim::Pieces> payloads_;
  sim::Time clock_{1};
};

struct Received {
  hw::Opcode opcode{};
  uint32_t length = 0;
  uint32_t immediate = 0;
  Bytes bytes;

  bool operator==(const Received&) const = default;
};

class Target final : sim::transport::ResponderDevice {
 public:
  static constexpr uint32_t kMemoryBytes = 8192;

  Target(Service service, hw::Psn first);

  // A READ's answer lies in `memory`.
  sim::transport::Outcome take(const Packet& request, bool resumes = false);
  uint64_t word(uint64_t address) const;

  sim::Behaviour behaviour;
  sim::transport::ResponderAttributes attributes;
  sim::transport::ResponderState state{};
  Bytes memory = Bytes(kMemoryBytes);  // kKey's, from address 0
  uint32_t receives = 0;               // posted, and not taken
  uint32_t receive_bytes = 4096;
  bool is_deferring = false;

  std::vector<Received> received;
  std::vector<uint32_t> invalidated;
  bool in_error = false;
  std::optional<ibv_wc_status> failed_receive;
  std::map<Counter, uint64_t> counts;

 private:
  using Hitch = sim::transport::Hitch;

  Hitch select_srq(uint32_t number) override;
  Hitch admit() override { return nullptr; }
  bool defers() override { return is_deferring; }
  Hitch open(const sim::ib::Reth& range, uint32_t right) override;
  Hitch write(uint32_t offset) override;
  Hitch read(sim::PieceList& payload) override;
  Hitch apply_atomic(uint64_t& original) override;
  Hitch invalidate(hw::Key key) override;
  Hitch take_receive(uint64_t& room) override;
  Hitch scatter(uint32_t offset) override;
  Hitch complete_receive(uint32_t length) override;
  Hitch enter_error(sim::transport::Obstacle& cause) override;
  Hitch lose(const sim::transport::Obstacle& /*cause*/) override { return nullptr; }
  std::span<sim::transport::AtomicResult> atomic_results() override { return results_; }
  void note_established() override {}
  void count(Counter counter, uint64_t amount) override { counts[counter] += amount; }
  bool owns_state() override { return true; }

  std::array<sim::transport::AtomicResult, 16> results_{};
  const Packet* request_ = nullptr;
  std::span<std::byte> range_;
  iovec fetched_{};
  std::optional<Bytes> held_;
};

}  // namespace sv::test
