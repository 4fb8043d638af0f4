// Long streams of small messages, none of which may be lost, repeated, reordered or corrupted.
#include <doctest/doctest.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <optional>

#include "fixture/peer_process.h"
#include "memory.h"
#include "messages.h"
#include "require.h"
#include "skip.h"

namespace sv::stress {
namespace {

using namespace fixture;

constexpr uint32_t kDepth = 512;
constexpr Path kEager{.rnr_timer = 4};

// The CQs have no entry to spare, so a slot that a stopped sender wastes must not count.
Setup deep(ibv_qp_type type) {
  return {.qp = {.type = type, .send_wr = kDepth / 8, .recv_wr = kDepth, .sges = 1},
          .bytes = kDepth * kSlotBytes,
          .cq_entries = kDepth};
}

uint32_t exchange_numbers(const Line& line, const Qp& qp) {
  line.tell(qp.number());
  const auto peer = line.hear<uint32_t>();
  qp.connect(peer, kEager);
  return peer;
}

TEST_SUITE_BEGIN("messages");

TEST_CASE("one stream between two processes") {
  const uint64_t count = amount(300'000, 100'000'000);
  PeerProcess peer([&](const Line& line) {
    Endpoint sender(deep(IBV_QPT_RC));
    exchange_numbers(line, sender.qp);
    line.await();
    stream_messages(sender, Wr::send(0, {}), 0, [&](uint64_t next) { return next < count; });
    return true;
  });
  Endpoint receiver(deep(IBV_QPT_RC));
  exchange_numbers(peer.line(), receiver.qp);
  receiver.receive_slots(0, kDepth);
  peer.line().signal();
  for (uint64_t next = 0; next < count; ++next) {
    ibv_wc wc{};
    await("a message", [&] { return ibv_poll_cq(receiver.recv_cq.get(), 1, &wc) == 1; });
    const uint8_t* bytes = receiver.buffer.data() + slot_offset(receiver.buffer, next);
    require(wc.status == IBV_WC_SUCCESS && wc.wr_id == next && is_message(bytes, wc.byte_len, next),
            "message ", next, " is not the one that came");
    receiver.receive_slots(next + kDepth);
  }
  CHECK(peer.succeeds());
  CHECK(receiver.recv_cq.stays_empty());
  MESSAGE(count, " messages");
}

// Senders that spend all their time inside one receive queue, and are stopped and killed there.
// A message's number has its sender's above, so that each stream can be followed.
class Hub {
 public:
  explicit Hub(ibv_qp_type type) : is_datagram_(type == IBV_QPT_UD), hub_(deep(type)) {
    ibv_srq_init_attr request{.attr = {.max_wr = kDepth, .max_sge = 1}};
    if (is_datagram_) {
      hub_.qp.connect(0);
    } else {
      srq_ = own(ibv_create_srq(hub_.device.pd(), &request));
    }
    for (uint64_t id = 0; id < kDepth; ++id) post(id);
    for (Sender& sender : senders_) start(sender);
  }

  void disturb(bool kills) {
    Sender& victim = senders_[dice_.below(senders_.size())];
    const Stopwatch watch;
    for (const double pause = dice_.below(300) / 1e3; watch.milliseconds() < pause;) poll();
    if (kills) {
      victim.process->kill();
      drain(victim);
      return start(victim);
    }
    victim.process->stop();
    await_others(victim);
    victim.process->resume();
  }

  // All that was sent on RC has come, and no sender has taken a receive with it.
  void end() {
    *ending_ = true;
    for (Sender& sender : senders_) {
      const Line& line = sender.process->line();
      await("a sender's end", [&] { return !poll() && readable(line.descriptor(), 0); });
      const auto end = line.hear<uint64_t>();
      drain(sender);
      CHECK((is_datagram_ || next_[end >> kSenderShift] == end));
      CHECK(sender.process->succeeds());
    }
    std::optional<Qp> own_qp;
    const Qp& qp = is_datagram_ ? hub_.qp : own_qp.emplace(make_qp());
    qp.connect(qp.number(), {.rnr_retry = 0});
    for (uint32_t left = kDepth; left > 0; --left) {
      qp.post(is_datagram_ ? Wr::send(0, {}).to(hub_.ah.get(), qp.number(), kQkey)
                           : Wr::send(0, {}));
      hub_.send_cq.success();
      hub_.recv_cq.success();
    }
  }

 private:
  static constexpr int kSenderShift = 40;

  struct Sender {
    std::optional<PeerProcess> process;
    std::optional<Qp> qp;
    size_t stream = 0;
  };

  Qp make_qp() const {
    return {hub_.device, hub_.send_cq.get(), hub_.recv_cq.get(), {.srq = srq_.get()}};
  }

  void start(Sender& sender) {
    sender.stream = next_.size();
    next_.push_back(sender.stream << kSenderShift);
    sender.process.emplace([&](const Line& line) {
      Endpoint own(deep(hub_.qp.get()->qp_type));
      const uint32_t target = exchange_numbers(line, own.qp);
      line.await();
      const Wr send = Wr::send(0, {});
      line.tell(stream_messages(own, is_datagram_ ? send.to(own.ah.get(), target, kQkey) : send,
                                next_.back(), [&](uint64_t) { return !*ending_; }));
      return true;
    });
    exchange_numbers(sender.process->line(), is_datagram_ ? hub_.qp : sender.qp.emplace(make_qp()));
    sender.process->line().signal();
  }

  void drain(Sender& sender) {
    if (!sender.qp) return;
    sender.qp->move_to(IBV_QPS_ERR);
    REQUIRE(hub_.device.raises(IBV_EVENT_QP_LAST_WQE_REACHED, sender.qp->get()));
    may_flush_ = true;
    // The others may keep the CQ from ever being empty, so they are not given new receives.
    std::vector<uint64_t> taken;
    while (const auto id = take()) taken.push_back(*id);
    may_flush_ = false;
    sender.qp.reset();
    for (const uint64_t id : taken) post(id);
  }

  void await_others(const Sender& victim) {
    for (const Sender& other : senders_) {
      const uint64_t before = next_[other.stream];
      await("the others' messages", [&] {
        for (uint32_t left = kDepth; left > 0 && poll(); --left) {
        }
        return &other == &victim || next_[other.stream] != before;
      });
    }
  }

  void post(uint64_t id) {
    is_datagram_ ? hub_.receive_slots(id) : receive(srq_.get(), id, slot(hub_.buffer, id));
  }

  bool poll() {
    const auto id = take();
    if (id) post(*id + kDepth);
    return id.has_value();
  }

  std::optional<uint64_t> take() {
    ibv_wc wc{};
    if (ibv_poll_cq(hub_.recv_cq.get(), 1, &wc) != 1) return std::nullopt;
    if (may_flush_ && wc.status == IBV_WC_WR_FLUSH_ERR) return wc.wr_id;
    require(wc.status == IBV_WC_SUCCESS, "a receive failed");
    require(!is_datagram_ || wc.wr_id == received_++, "a receive was skipped");
    const uint32_t header = is_datagram_ ? kGrhBytes : 0;
    const uint8_t* bytes = hub_.buffer.data() + slot_offset(hub_.buffer, wc.wr_id) + header;
    uint64_t number = 0;
    std::memcpy(&number, bytes, sizeof number);
    require(is_message(bytes, wc.byte_len - header, number), "a message is corrupt");
    uint64_t& next = next_.at(number >> kSenderShift);
    require(is_datagram_ ? number >= next : number == next, "message ", number, " came, not ",
            next);
    next = number + 1;
    return wc.wr_id;
  }

  const bool is_datagram_;
  Dice dice_{0};
  Common<std::atomic<bool>> ending_;
  Endpoint hub_;
  Handle<ibv_srq> srq_;
  std::array<Sender, 3> senders_;
  std::vector<uint64_t> next_;
  uint64_t received_ = 0;
  bool may_flush_ = false;
};

void disturb_senders(ibv_qp_type type) {
  SKIP_UNLESS(fixture::kCanForkWithDeviceOpen, "a build without ThreadSanitizer");
  Hub hub(type);
  for (uint64_t left = amount(200, 20'000); left > 0; --left) hub.disturb(left % 20 == 0);
  hub.end();
}

TEST_CASE("senders to one UD QP are stopped and killed" * doctest::test_suite("messages.signals")) {
  disturb_senders(IBV_QPT_UD);
}
TEST_CASE("senders to one SRQ are stopped and killed" * doctest::test_suite("messages.signals")) {
  disturb_senders(IBV_QPT_RC);
}

// In each round, each process sends to all the others and spins until all have answered.
TEST_CASE("64 processes, all to all") {
  constexpr uint32_t kRanks = 64;
  const uint64_t rounds = amount(5, 1000);
  const Common<std::array<std::array<uint32_t, kRanks>, kRanks>> numbers;
  const auto run_rank = [&](uint32_t rank, const Line& line) {
    Endpoint own({.bytes = 3 * kRanks * kSlotBytes, .cq_entries = 2 * kRanks});
    std::deque<Qp> qps;
    for (uint32_t peer = 0; peer < kRanks; ++peer) {
      qps.emplace_back(own.device, own.send_cq.get(), own.recv_cq.get());
      (*numbers)[rank][peer] = qps.back().number();
    }
    line.signal();
    line.await();
    // A peer can be one round ahead. The third set of slots is for sending.
    const auto post = [&](uint64_t round, uint32_t peer) {
      qps[peer].receive(round * kRanks + peer, slot(own.buffer, round % 2 * kRanks + peer));
    };
    for (uint32_t peer = 0; peer < kRanks; ++peer) {
      qps[peer].connect((*numbers)[peer][rank]);
      post(0, peer);
      post(1, peer);
    }
    line.signal();
    line.await();
    std::vector<uint32_t> heard(rounds);
    for (uint64_t round = 0; round < rounds; ++round) {
      ibv_sge sge = slot(own.buffer, 2 * kRanks);
      sge.length =
          write_message(own.buffer.data() + 2 * kRanks * kSlotBytes, round * kRanks + rank);
      for (const Qp& qp : qps) qp.post(Wr::send(0, sge));
      require(own.send_cq.take(kRanks).list == std::vector<Outcome>(kRanks), "a send failed");
      for (const Stopwatch watch; heard[round] < kRanks;) {
        require(watch.milliseconds() < kHangMs, "rank ", rank, " hangs in round ", round);
        ibv_wc wc{};
        if (ibv_poll_cq(own.recv_cq.get(), 1, &wc) != 1) continue;
        const uint8_t* bytes = own.buffer.data() + wc.wr_id % (2 * kRanks) * kSlotBytes;
        require(wc.status == IBV_WC_SUCCESS && is_message(bytes, wc.byte_len, wc.wr_id),
                "a message is wrong");
        ++heard.at(wc.wr_id / kRanks);
        post(wc.wr_id / kRanks + 2, wc.wr_id % kRanks);
      }
    }
    return true;
  };
  std::deque<PeerProcess> ranks;
  for (uint32_t rank = 0; rank < kRanks; ++rank) {
    ranks.emplace_back([&](const Line& line) { return run_rank(rank, line); });
  }
  for (int barrier = 0; barrier < 2; ++barrier) {
    for (const PeerProcess& rank : ranks) rank.line().await();
    if (barrier == 1) MESSAGE("the fabric takes ", fabric_bytes() >> 10, " KiB");
    for (const PeerProcess& rank : ranks) rank.line().signal();
  }
  const Stopwatch watch;
  for (PeerProcess& rank : ranks) CHECK(rank.succeeds());
  MESSAGE(rounds, " rounds in ", watch.milliseconds(), " ms");
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::stress
