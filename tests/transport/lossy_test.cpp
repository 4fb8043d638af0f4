// Two QPs with nothing between them but RoCEv2 bytes, which are lost, damaged, repeated, delayed
// and so reordered.
#include <doctest/doctest.h>

#include <random>

#include "ends.h"

namespace sv::test {
namespace {

constexpr int kSeeds = 150;
constexpr size_t kMessages = 24;
constexpr sim::Duration kTick = kTimeout / 16;

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint32_t below(uint32_t end) { return static_cast<uint32_t>(engine_() % end); }
  bool percent(uint32_t chance) { return below(100) < chance; }
  Bytes bytes(size_t count) {
    Bytes result(count);
    for (std::byte& each : result) each = static_cast<std::byte>(engine_());
    return result;
  }

 private:
  std::mt19937_64 engine_;
};

// One direction of the network.
class Path {
 public:
  // `harm` is the chance of each mishap, in percent.
  Path(Dice& dice, uint32_t harm) : dice_(dice), harm_(harm) {}

  void send(const Packet& packet) {
    Bytes bytes;
    sim::ib::encode(packet, bytes);
    bytes.resize(bytes.size() + sim::ib::kIcrcBytes);
    sim::ib::seal({}, bytes);
    if (dice_.percent(harm_)) return;
    if (dice_.percent(harm_)) bytes[dice_.below(bytes.size())] ^= std::byte{1} << dice_.below(8);
    do {
      in_flight_.emplace(now_ + (dice_.percent(harm_) ? dice_.below(48) : 0), bytes);
    } while (dice_.percent(harm_));
  }

  void tick(const auto& arrive) {
    ++now_;
    while (!is_empty() && in_flight_.begin()->first < now_) {
      const auto frame = in_flight_.extract(in_flight_.begin());
      iovec payload{};
      const std::span bytes(frame.mapped());
      if (sim::ib::Flow flow; !check_icrc(flow, bytes)) continue;
      if (const auto packet =
              sim::ib::decode(bytes.first(bytes.size() - sim::ib::kIcrcBytes), payload))
        arrive(*packet);
    }
  }
  bool is_empty() const { return in_flight_.empty(); }

 private:
  Dice& dice_;
  uint32_t harm_;
  uint64_t now_ = 0;
  std::multimap<uint64_t, Bytes> in_flight_;
};

// What the work comes to when it is carried out in order, each once.
struct Model {
  void apply(const Work& work) {
    const sim::OpcodeInfo& opcode = sim::info(work.opcode);
    const auto range = std::span(memory).subspan(work.address, work.buffer.size());
    Bytes& buffer = buffers.emplace_back(work.buffer);
    if (opcode.fetches()) std::ranges::copy(range, buffer.begin());
    if (opcode.transfer == sim::Transfer::write) std::ranges::copy(buffer, range.begin());
    if (opcode.transfer == sim::Transfer::atomic) {
      uint64_t value = 0;
      std::memcpy(&value, range.data(), sizeof value);
      if (work.opcode == hw::Opcode::fetch_add) {
        value += work.compare_or_add;
      } else if (value == work.compare_or_add) {
        value = work.swap;
      }
      std::memcpy(range.data(), &value, sizeof value);
    }
    if (work.opcode == hw::Opcode::send_with_inv) invalidated.push_back(work.immediate);
    if (!opcode.takes_receive) return;
    Bytes bytes(grh_bytes);
    if (opcode.transfer == sim::Transfer::send)
      bytes.insert(bytes.end(), buffer.begin(), buffer.end());
    received.push_back({work.opcode, static_cast<uint32_t>(grh_bytes + buffer.size()),
                        work.opcode == hw::Opcode::send ? 0 : work.immediate, bytes});
  }

  Bytes memory;
  size_t grh_bytes = 0;
  std::vector<Bytes> buffers;
  std::vector<Received> received;
  std::vector<uint32_t> invalidated;
};

class Trial {
 public:
  Trial(Service service, uint64_t seed, uint32_t harm)
      : service_(service),
        dice_(seed),
        first_(hw::Psn::kModulus - dice_.below(80)),  // so that most trials wrap
        outward_(dice_, harm),
        homeward_(dice_, harm),
        sender(service, first_, sim::transport::RequesterAttributes::kUnlimited),
        target(service, first_) {
    sender.behaviour.retry_7_is_unlimited = true;
    model.memory = target.memory = dice_.bytes(Target::kMemoryBytes);
    model.grh_bytes = service == Service::ud ? sizeof(ibv_grh) : 0;
    if (!sim::ib::is_reliable(service)) target.receives = 100 * kMessages;
  }

  void run() {
    for (int ticks = 0;
         sender.statuses.size() < kMessages || !outward_.is_empty() || !homeward_.is_empty();
         ++ticks) {
      REQUIRE(ticks < 100'000);
      while (sender.work.size() < kMessages && dice_.percent(60)) post();
      if (dice_.percent(10)) ++target.receives;
      for (const Packet& packet : sender.transmit()) outward_.send(packet);
      outward_.tick([&](const Packet& request) { respond(request); });
      homeward_.tick([&](const Packet& response) { sender.completer.receive(response); });
      sender.wait(kTick);
    }
    REQUIRE(sender.statuses == std::vector(kMessages, IBV_WC_SUCCESS));
    REQUIRE_FALSE(target.in_error);
  }

  void check_all_done_once() const {
    CHECK(target.memory == model.memory);
    CHECK(target.received == model.received);
    CHECK(target.invalidated == model.invalidated);
    for (size_t index = 0; index < kMessages; ++index)
      CHECK(sender.work[index].buffer == model.buffers[index]);
  }

 private:
  void post() {
    Work work;
    do {
      work.opcode = static_cast<hw::Opcode>(dice_.below(hw::kOpcodeCount));
    } while (sim::info(work.opcode).transfer == sim::Transfer::local ||
             !sim::ib::offers(service_, work.opcode));
    const bool is_word = sim::info(work.opcode).transfer == sim::Transfer::atomic ||
                         work.opcode == hw::Opcode::atomic_write;
    const uint32_t longest = service_ == Service::ud ? kMtu : 5 * kMtu;
    const std::array lengths{0U, kMtu, std::min(2 * kMtu, longest), dice_.below(longest),
                             dice_.below(longest)};
    work.buffer = dice_.bytes(is_word ? 8 : lengths[dice_.below(lengths.size())]);
    work.address = is_word ? 8 * dice_.below(4) : dice_.below(Target::kMemoryBytes - longest);
    work.immediate = 1 + dice_.below(UINT32_MAX);
    work.swap = dice_.below(1000);
    work.compare_or_add = dice_.below(1000);
    if (dice_.percent(50)) std::memcpy(&work.compare_or_add, &model.memory[work.address], 8);
    // A READ that is repeated sees what has been written since, unless that waited for it.
    work.fenced = std::ranges::any_of(sender.work, [&](const Work& earlier) {
      return earlier.opcode == hw::Opcode::rdma_read &&
             earlier.address < work.address + work.buffer.size() &&
             work.address < earlier.address + earlier.buffer.size();
    });
    model.apply(work);
    sender.post(work);
  }

  void respond(const Packet& request) {
    const std::optional<Packet> train = target.take(request).response;
    for (uint32_t index = 0; train && index < train->count; ++index) {
      sim::Pieces payload;
      homeward_.send(sim::ib::packet_of(*train, index, payload));
    }
  }

  Service service_;
  Dice dice_;
  hw::Psn first_;
  Path outward_;
  Path homeward_;

 public:
  Sender sender;
  Target target;
  Model model;
};

TEST_CASE("a reliable service carries out each WR once and in order, whatever the network does") {
  std::map<Counter, uint64_t> seen;
  for (int seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    Trial trial(seed % 4 == 0 ? Service::xrc : Service::rc, seed, seed % 15);
    trial.run();
    trial.check_all_done_once();
    CHECK(trial.target.counts[Counter::rx_atomic_requests] ==
          static_cast<uint64_t>(std::ranges::count_if(trial.sender.work, [](const Work& work) {
            return sim::info(work.opcode).transfer == sim::Transfer::atomic;
          })));
    for (const auto& counts : {trial.sender.counts, trial.target.counts}) {
      for (const auto& [counter, count] : counts) seen[counter] += count;
    }
  }
  for (const Counter recovery :
       {Counter::duplicate_request, Counter::packet_seq_err, Counter::implied_nak_seq_err,
        Counter::rnr_nak_retry_err, Counter::local_ack_timeout_err}) {
    CHECK(seen[recovery] > kSeeds);
  }
}

TEST_CASE("an unreliable service delivers a message whole or not at all") {
  for (int seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    const uint32_t harm = seed % 15;
    Trial trial(seed % 2 == 0 ? Service::uc : Service::ud, seed, harm);
    trial.run();
    if (harm == 0) trial.check_all_done_once();
    for (const Received& message : trial.target.received)
      CHECK(std::ranges::count(trial.model.received, message) != 0);
  }
}

}  // namespace
}  // namespace sv::test
