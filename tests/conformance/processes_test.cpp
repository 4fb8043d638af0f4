// A peer in another process, which may sleep, be stopped, be killed, fork or call exec.
#include <unistd.h>

#include "conformance.h"
#include "fixture/peer_process.h"
#include "skip.h"

namespace sv::conformance {
namespace {

constexpr size_t kBytes = 1 << 18;
constexpr Setup kLarge{.bytes = kBytes};

// An endpoint whose QP takes receives, and waits to meet its peer.
struct Party : Endpoint {
  explicit Party(const Setup& setup = {}) : Endpoint(setup) { qp.connect(0, {}, IBV_QPS_INIT); }
};

struct Card {
  uint32_t qpn;
  Remote memory;
};

// Both sides call this. Returns the other's memory once both QPs are ready.
Remote meet(const Line& line, const Endpoint& self, const Path& path = {}) {
  line.tell(Card{self.qp.number(), self.buffer.remote()});
  const auto other = line.hear<Card>();
  self.qp.connect(other.qpn, path);
  line.signal();
  line.await();
  return other.memory;
}

Remote at(Remote base, size_t offset) { return {base.address + offset, base.rkey}; }

bool idle_peer(const Line& line) {
  const Party self;
  meet(line, self);
  line.await();
  return true;
}

TEST_CASE("WRITE, READ and SEND complete while the target process is stopped") {
  constexpr size_t kPart = 70001;
  const Bytes near_bytes = noise(kBytes);
  const Bytes far_bytes = noise(kBytes);
  PeerProcess peer([&](const Line& line) {
    Party self(kLarge);
    self.buffer.store(0, far_bytes);
    self.qp.receive(1, self.buffer.sge(kPart, kPart));
    self.qp.receive(2, self.buffer.sge(2 * kPart, 8));
    meet(line, self);
    line.await();
    self.buffer.expect(0, Bytes(near_bytes.begin(), near_bytes.begin() + 2 * kPart + 8));
    return self.recv_cq.take(2) == ok(1, 2) && self.buffer.as_expected();
  });
  Party self(kLarge);
  self.buffer.store(0, near_bytes);
  const Remote far = meet(peer.line(), self);
  peer.stop();

  self.qp.post({Wr::write(1, self.buffer.sge(0, kPart), far),
                Wr::send(2, self.buffer.sge(kPart, kPart)),
                Wr::send(3, self.buffer.sge(2 * kPart, 8)),
                Wr::read(4, self.buffer.sge(kBytes - kPart, kPart), at(far, kBytes - kPart))});
  CHECK(self.send_cq.take(4) == ok(1, 4));
  self.buffer.expect(kBytes - kPart, Bytes(far_bytes.end() - kPart, far_bytes.end()));
  CHECK(self.buffer.as_expected());
  peer.resume();
  peer.line().signal();
  CHECK(peer.succeeds());
}

// A device may carry the small WRITEs of one list together.
struct SmallWrites {
  static constexpr size_t kCount = 40;
  static constexpr size_t kSpacing = 300;
  static constexpr Setup kSetup{.qp = {.send_wr = kCount}, .bytes = kCount * kSpacing};

  static size_t length(size_t index) {
    constexpr size_t kLengths[] = {1, 2, 64, 255, 8, 256, 33};
    return kLengths[index % std::size(kLengths)];
  }

  // Posts them as one list, and checks that the peer's memory shows the first `landing`, in order.
  Outcomes run(size_t landing) const {
    const Bytes source = noise(kSetup.bytes);
    PeerProcess peer([&](const Line& line) {
      Party self(kSetup);
      meet(line, self);
      line.await();
      for (size_t index = 0; index < landing; ++index) {
        const uint8_t* first = &source[index * kSpacing];
        self.buffer.expect(target(index), Bytes(first, first + length(index)));
      }
      return static_cast<bool>(self.buffer.as_expected());
    });
    Party self(kSetup);
    self.buffer.store(0, source);
    const Remote far = meet(peer.line(), self);
    std::vector<Wr> list;
    for (size_t index = 0; index < kCount; ++index) {
      Remote to = at(far, target(index));
      if (index == landing) to.rkey ^= 0x40000000;
      const bool is_inline = index % 2 == 0 && length(index) <= kSetup.qp.inline_bytes;
      list.push_back(Wr::write(index, self.buffer.sge(index * kSpacing, length(index)), to)
                         .with_flags(is_inline ? IBV_SEND_INLINE : 0));
    }
    self.qp.post(list);
    Outcomes outcomes = self.send_cq.take(kCount);
    peer.line().signal();
    CHECK(peer.succeeds());
    return outcomes;
  }

  std::function<size_t(size_t index)> target;
};

size_t adjacent(size_t index) {
  size_t offset = 0;
  for (size_t before = 0; before < index; ++before) offset += SmallWrites::length(before);
  return offset;
}

TEST_CASE("a list of small WRITEs lands in order: adjacent, scattered or overlapping") {
  constexpr size_t kCount = SmallWrites::kCount;
  const auto scattered = [](size_t index) { return index * 17 % kCount * SmallWrites::kSpacing; };
  const auto overlapping = [](size_t index) { return index * 37 % 200; };
  CHECK(SmallWrites{adjacent}.run(kCount) == ok(0, kCount));
  CHECK(SmallWrites{scattered}.run(kCount) == ok(0, kCount));
  CHECK(SmallWrites{overlapping}.run(kCount) == ok(0, kCount));
}

TEST_CASE("a bad rkey in a list of small WRITEs lets those before it land, and none after") {
  for (const size_t bad : {0, 7, 16, 21, 39}) {
    CAPTURE(bad);
    CHECK(SmallWrites{adjacent}.run(bad) == ok(0, bad) + failed(bad, IBV_WC_REM_ACCESS_ERR) +
                                                flushed(bad + 1, SmallWrites::kCount - bad - 1));
  }
}

// Reads from adjacent places, then scattered ones, and checks that only the first `landing` came.
Outcomes read_small_list(size_t landing) {
  const Bytes source = noise(SmallWrites::kSetup.bytes);
  PeerProcess peer([&](const Line& line) {
    Party self(SmallWrites::kSetup);
    self.buffer.store(0, source);
    meet(line, self);
    line.await();
    return static_cast<bool>(self.buffer.as_expected());
  });
  Party self(SmallWrites::kSetup);
  const Remote far = meet(peer.line(), self);
  std::vector<Wr> list;
  for (size_t index = 0; index < SmallWrites::kCount; ++index) {
    const size_t length = SmallWrites::length(index);
    const size_t offset = index < 8 ? adjacent(index) : index * SmallWrites::kSpacing;
    Remote from = at(far, offset);
    if (index == landing) from.rkey ^= 0x40000000;
    list.push_back(Wr::read(index, self.buffer.sge(adjacent(index), length), from));
    if (index >= landing) continue;
    self.buffer.expect(adjacent(index), Bytes(&source[offset], &source[offset] + length));
  }
  self.qp.post(list);
  Outcomes outcomes = self.send_cq.take(SmallWrites::kCount);
  CHECK(self.buffer.as_expected());
  peer.line().signal();
  CHECK(peer.succeeds());
  return outcomes;
}

TEST_CASE("a list of small READs brings each one's bytes, up to the first bad rkey") {
  constexpr size_t kCount = SmallWrites::kCount;
  CHECK(read_small_list(kCount) == ok(0, kCount));
  for (const size_t bad : {0, 7, 17, 39}) {
    CAPTURE(bad);
    CHECK(read_small_list(bad) ==
          ok(0, bad) + failed(bad, IBV_WC_REM_ACCESS_ERR) + flushed(bad + 1, kCount - bad - 1));
  }
}

TEST_CASE("an error and its events reach a process that was stopped at the time") {
  PeerProcess peer([](const Line& line) {
    const Party self;
    self.receive_slots(1, 2);
    self.recv_cq.arm();
    meet(line, self);
    line.await();
    return self.recv_cq.fires() && self.recv_cq.take(2) == flushed(1, 2) &&
           self.device.raises(IBV_EVENT_QP_ACCESS_ERR, self.qp.get()) &&
           self.qp.state() == IBV_QPS_ERR && self.buffer.as_expected();
  });
  const Party self;
  const Remote far = meet(peer.line(), self);
  peer.stop();
  self.qp.post(Wr::write(1, self.buffer.whole(), at(far, 1)));
  CHECK(self.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
  peer.resume();
  peer.line().signal();
  CHECK(peer.succeeds());
}

TEST_CASE("a sleeping process is woken by each message, and echoes every byte") {
  constexpr uint32_t kSizes[] = {1, 32, 64, 65, 1024, 5000, 100000};
  PeerProcess peer([&](const Line& line) {
    const Party self(kLarge);
    meet(line, self);
    for ([[maybe_unused]] const uint32_t size : kSizes) {
      self.recv_cq.arm();
      self.qp.receive(1, self.buffer.whole());
      if (!self.recv_cq.fires()) return false;
      self.qp.post(Wr::send(1, self.buffer.sge(0, self.recv_cq.success().byte_len)));
      self.send_cq.success();
    }
    return true;
  });
  Party self(kLarge);
  meet(peer.line(), self);
  for (const uint32_t size : kSizes) {
    CAPTURE(size);
    self.buffer.store(0, noise(size));
    self.qp.receive(1, self.buffer.sge(kBytes / 2, size));
    self.qp.post(Wr::send(1, self.buffer.sge(0, size)));
    CHECK(self.recv_cq.success().byte_len == size);
    self.send_cq.success();
    self.buffer.expect(kBytes / 2, self.buffer.bytes(0, size));
    CHECK(self.buffer.as_expected());
  }
  CHECK(peer.succeeds());
}

TEST_CASE("U7: a killed peer goes unnoticed while idle, and the next WR is RETRY_EXC_ERR") {
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    CAPTURE(opcode);
    PeerProcess peer([](const Line& line) {
      const Party self;
      self.receive_slots(1);
      meet(line, self);
      line.await();
      return true;
    });
    const Party self;
    self.receive_slots(5);
    const Remote far = meet(peer.line(), self, kImpatient);
    peer.kill();
    CHECK(self.recv_cq.stays_empty());
    CHECK(self.qp.state() == IBV_QPS_RTS);

    self.qp.post(Wr(1, opcode, self.buffer.sge(0, 8), far));
    CHECK(self.send_cq.take(1) == failed(1, IBV_WC_RETRY_EXC_ERR));
    CHECK(self.recv_cq.take(1) == flushed(5));
    CHECK(self.buffer.as_expected());
  }
}

TEST_CASE("a send that waits for a receive fails when the peer is killed") {
  PeerProcess peer(idle_peer);
  const Party self;
  meet(peer.line(), self, {.timeout = 13, .retry = 1});
  self.send_cq.arm();
  self.qp.post(Wr::send(1, {}));
  CHECK(self.send_cq.stays_silent());
  peer.kill();
  CHECK(self.send_cq.fires());
  CHECK(self.send_cq.take(1) == failed(1, IBV_WC_RETRY_EXC_ERR));
}

TEST_CASE("a peer that has called exec is gone") {
  PeerProcess peer([](const Line& line) {
    const Party self;
    meet(line, self);
    dup2(line.descriptor(), STDIN_FILENO);
    dup2(line.descriptor(), STDOUT_FILENO);
    execlp("cat", "cat", nullptr);
    return false;
  });
  const Party self;
  const Remote far = meet(peer.line(), self, kImpatient);
  const auto echoes = [&] {
    peer.line().tell('?');
    return peer.line().hear<char>() == '?';
  };
  REQUIRE(echoes());
  self.qp.post(Wr::write(1, self.buffer.whole(), far));
  CHECK(self.send_cq.take(1) == failed(1, IBV_WC_RETRY_EXC_ERR));
  CHECK(echoes());
}

TEST_CASE("a sender that is stopped or killed in mid-stream wedges nothing at its target") {
  for (int round = 0; round < 6; ++round) {
    CAPTURE(round);
    PeerProcess peer([](const Line& line) {
      const Party self(kLarge);
      const Remote far = meet(line, self);
      for (bool first = true;; first = false) {
        self.qp.post(Wr::write(1, self.buffer.whole(), far));
        if (self.send_cq.take(1) != ok(1)) return true;
        if (first) line.signal();
      }
    });
    Party self(kLarge);
    meet(peer.line(), self);
    peer.line().await();
    const bool stops = round % 2 == 0;
    stops ? peer.stop() : peer.kill();

    CHECK(ibv_dereg_mr(self.buffer.mr.release()) == 0);
    self.buffer.store(0, noise(kBytes));
    self.qp.move_to(IBV_QPS_RESET);
    self.qp.connect(self.qp.number());
    self.qp.post(Wr::write(1, {}, {}));
    CHECK(self.send_cq.take(1) == ok(1));
    if (stops) {
      peer.resume();
      pause_for(kQuietMs);
    }
    CHECK(self.buffer.as_expected());
  }
}

TEST_CASE_FIXTURE(Pair, "a child that opens the device and exits leaves its parent's objects" *
                            doctest::test_suite("fork")) {
  SKIP_UNLESS(kCanForkWithDeviceOpen, "a build without ThreadSanitizer");
  remote.receive_slots(1);
  PeerProcess child([](const Line&) {
    Pair own_pair({.path = {.rnr_retry = 1}});
    own_pair.local.qp.post({own_pair.write(1), own_pair.send(2)});
    own_pair.expect_written(1);
    return own_pair.local.send_cq.take(2) == ok(1) + failed(2, IBV_WC_RNR_RETRY_EXC_ERR) &&
           own_pair.memory_as_expected();
  });
  CHECK(child.succeeds());

  remote.recv_cq.arm();
  local.qp.post({send(1), write(2)});
  CHECK(local.send_cq.take(2) == ok(1, 2));
  CHECK(remote.recv_cq.fires());
  CHECK(remote.recv_cq.take(1) == ok(1));
  expect_written(1, 2);
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "after a fork, a region is still the parent's memory and not the child's") {
  PeerProcess child([&](const Line& line) {
    line.await();
    return static_cast<bool>(memory_as_expected());
  });
  local.qp.post(write(1));
  CHECK(local.send_cq.take(1) == ok(1));
  expect_written(1);
  CHECK(memory_as_expected());
  child.line().signal();
  CHECK(child.succeeds());
}

TEST_CASE("fetch-and-add is atomic across processes") {
  constexpr uint64_t kEach = 500;
  NEEDS(Device().has_atomics(), "atomics");
  // Returns the sum of the old values, which shows whether each was seen exactly once.
  const auto add_many = [](const Endpoint& self, Remote word) {
    uint64_t sum = 0;
    for (uint64_t done = 0; done < kEach; done += 10) {
      for (size_t i = 0; i < 10; ++i)
        self.qp.post(Wr::fetch_add(i, self.buffer.sge(8 * i, 8), word, 1));
      must(self.send_cq.take(10) == ok(0, 10) ? 0 : EIO, "adding");
      for (size_t i = 0; i < 10; ++i) sum += self.buffer.word(8 * i);
    }
    return sum;
  };
  const auto adder = [&](const Line& line) {
    const Party self;
    const Remote word = meet(line, self);
    line.await();
    line.tell(add_many(self, word));
    return true;
  };
  const PeerProcess first(adder);
  const PeerProcess second(adder);

  Party target;
  target.buffer.store_word(0, 0);
  const Party self;
  const Qp for_second(target.device, target.send_cq.get(), target.recv_cq.get());
  const Qp for_self(target.device, target.send_cq.get(), target.recv_cq.get());
  meet(first.line(), target);
  second.line().tell(Card{for_second.number(), target.buffer.remote()});
  for_second.connect(second.line().hear<Card>().qpn);
  second.line().signal();
  second.line().await();
  connect(self.qp, for_self);

  first.line().signal();
  second.line().signal();
  uint64_t sum = add_many(self, target.buffer.remote());
  sum += first.line().hear<uint64_t>() + second.line().hear<uint64_t>();
  CHECK(sum == 3 * kEach * (3 * kEach - 1) / 2);
  target.buffer.expect_word(0, 3 * kEach);
  CHECK(target.buffer.as_expected());
}

}  // namespace
}  // namespace sv::conformance
