// Gives packets to all that takes them from a wire: the decoder, the responders of RC, UC and UD
// QPs, the GSI and the connection manager. Nothing is sent: the port is one end of a socket pair.
//
// An input is a list of packets. Most get a true ICRC, and a QP number, a PSN, a key and an address
// that are near the right ones, so that the search is not spent on finding those.
#include <fuzzer/FuzzedDataProvider.h>

#include <filesystem>
#include <thread>

#include "require.h"
#include "sim/cm/gsi.h"
#include "sim/cm/manager.h"
#include "sim/device/listed_qp.h"
#include "sim/device/receive_queue.h"
#include "sim/engine/cq_reader.h"
#include "sim/fabric/wire.h"
#include "sim/os/error.h"
#include "sim/process/registration.h"
#include "sim/service/lifetime.h"
#include "sim/wire/client.h"

namespace sv::sim {
namespace {

constexpr IpAddress kOwn{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1};
constexpr IpAddress kPeer{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 2};
constexpr uint16_t kListening = 7000;
constexpr uint32_t kRights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                             IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

// Only the middle third is registered.
constexpr size_t kRegion = 80 << 10;
alignas(8) std::array<std::byte, 3 * kRegion> memory;

Fabric& make_fabric() {
  static std::string folder = std::filesystem::temp_directory_path() / "wire-fuzzer-XXXXXX";
  FabricConfig config{.wire = {.interface = {"fuzz0"}}};
  config.devices[0].link_layer = LinkLayer::ethernet;
  config.devices[0].address_count = 1;
  config.devices[0].addresses[0] = {kOwn};
  Fabric::create(mkdtemp(folder.data()), config);
  setenv(kFabricVariable, folder.c_str(), 1);
  std::atexit([] { std::filesystem::remove_all(folder); });
  return own_fabric();
}

struct Machine final : wire::Port {
  Machine() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends.data());
    end = os::Descriptor(ends[0]);
    const std::jthread handing([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) wire::hand_out_socket(fabric, end);
    });
    program = current_process();
    key = program->keys().add({.pd = 1,
                               .access = kRights,
                               .iova = kRegion,
                               .length = kRegion,
                               .address = reinterpret_cast<uint64_t>(&memory[kRegion])});
  }
  int socket() override { return end.get(); }

  Fabric& fabric = make_fabric();
  os::Descriptor end;
  Process owner{fabric, register_port_owner(fabric)};
  wire::Receiver receiver{owner, *this, {}};
  std::shared_ptr<Process> program;
  hw::Key key;
};

struct Target {
  Target(Machine& machine, ibv_qp_type type)
      : cq(*machine.program, 0, 16),
        receives(*machine.program, 4, 1, 1, false),
        qp(machine.program, 0, type) {
    for (const uint32_t length : {1000, 9, 300, 0})
      receives.post(std::array{ibv_sge{2 * kRegion - length, length, machine.key.value()}});
    qp->pd = 1;
    qp->receives = receives.ref();
    qp->send_completions.cq = qp->receive_completions.cq = cq.ref();
    qp->path.gid = as_gid(kPeer);
    qp->peer_port = {.number = 0};
    qp->mtu = bytes_of(IBV_MTU_256);
    qp->access = kRights;
    qp->max_dest_rd_atomic = 4;
    qp->state = IBV_QPS_RTS;
    qp.list();
  }

  CqReader cq;
  ReceiveQueue receives;
  ListedQp qp;
};

void aim(ib::Packet& packet, const QpContext& qp, hw::Key key) {
  packet.bth.destination = qp.qpn;
  packet.bth.psn = qp.responder.state.expected_psn + (packet.bth.psn.value() % 4 - 1);
  packet.reth = {packet.reth.address % memory.size(), key,
                 packet.reth.length % (2 * static_cast<uint32_t>(kRegion))};
  packet.deth.qkey = 0;
}

// A request that a listener takes, with the input laid over it.
ib::Mad mad_from(FuzzedDataProvider& input, const cm::Id* accepted) {
  ib::CmMad fields{
      .attribute = static_cast<ib::CmAttribute>(input.ConsumeIntegralInRange(0x10, 0x18)),
      .local_id = input.ConsumeIntegralInRange<uint32_t>(0, 3),
      .service_id = 0x01060000 | kListening,
      .mtu = IBV_MTU_256,
      .local_gid = kPeer,
      .private_data = {0, 0x40}};
  if (accepted != nullptr && input.ConsumeBool()) fields.remote_id = accepted->peer.id;
  std::copy_n(&kOwn[kIpv4Offset], 4, &fields.private_data[32]);
  ib::Mad mad = encode(fields);
  for (int changes = input.ConsumeIntegralInRange(0, 8); changes > 0; --changes)
    mad[input.ConsumeIntegral<uint8_t>()] = input.ConsumeIntegral<uint8_t>();
  return mad;
}

void give_packet(Machine& machine, FuzzedDataProvider& input, const QpContext& qp,
                 std::vector<ib::Bytes>& kept) {
  const ib::Flow flow{kPeer, kOwn};
  const bool is_raw = input.ConsumeIntegralInRange(0, 7) == 0;
  ib::Bytes bytes = input.ConsumeBytes<std::byte>(input.ConsumeIntegralInRange(0, 48));
  if (input.ConsumeBool()) bytes.resize(bytes.size() + bytes_of(IBV_MTU_256), std::byte{1});
  if (!is_raw && bytes.size() >= ib::kBthBytes) {
    bytes[1] &= std::byte{0xf0};
    bytes[2] = bytes[3] = std::byte{0xff};
    iovec payload{};
    if (std::optional<ib::Packet> packet = ib::decode(bytes, payload)) {
      aim(*packet, qp, machine.key);
      ib::Bytes aimed;
      encode(*packet, aimed);
      require(aimed.size() == bytes.size(), "a packet is encoded at the size that it came in");
      bytes = std::move(aimed);
    }
    bytes.resize(bytes.size() + ib::kIcrcBytes);
    seal(flow, bytes);
  }
  kept.push_back(std::move(bytes));
  machine.receiver.take({flow, kept.back(), kept.back().size()});
}

void run(FuzzedDataProvider& input) {
  static Machine& machine = *new Machine;
  std::array targets{std::make_unique<Target>(machine, IBV_QPT_RC),
                     std::make_unique<Target>(machine, IBV_QPT_UC),
                     std::make_unique<Target>(machine, IBV_QPT_UD)};
  cm::Manager& manager = cm::Manager::current();
  cm::Gsi gsi(machine.owner, machine);
  cm::Channel channel{[] {}};
  {
    const cm::Manager::Turn turn(manager);
    cm::Id& listener = manager.ids().create(channel, cm::PortSpace::tcp, IBV_QPT_RC);
    cm::Endpoint place = cm::Endpoint::wildcard(cm::Family::ipv4);
    place.port = kListening;
    manager.addressing().bind(listener, place);
    manager.listen(listener, 4);
  }
  cm::Id* accepted = nullptr;
  std::vector<ib::Bytes> kept;
  while (input.remaining_bytes() != 0) {
    if (const auto choice = input.ConsumeIntegralInRange<size_t>(0, targets.size());
        choice < targets.size()) {
      give_packet(machine, input, *targets[choice]->qp, kept);
      continue;
    }
    gsi.receive({{kPeer, kOwn}, ib::kGsiQpn, mad_from(input, accepted)});
    { const cm::Manager::Turn arriving(manager); }
    if (const cm::Manager::Turn turn(manager); !channel.events.empty()) {
      const cm::IdEvent event = channel.events.front();
      manager.ids().consume(channel);
      if (event.type == cm::EventType::connect_request)
        manager.connections().accept(*(accepted = manager.ids().with_handle(event.subject)), {}, 1);
    }
    gsi.work(machine.fabric.now());
  }
  machine.receiver.finish();
  {
    const cm::Manager::Turn turn(manager);
    manager.close(channel);
  }
  gsi.tidy();
  static const std::array<std::byte, kRegion> kZeros{};
  require(std::memcmp(memory.data(), kZeros.data(), kRegion) == 0 &&
              std::memcmp(&memory[2 * kRegion], kZeros.data(), kRegion) == 0,
          "nothing is written outside the region");
}

}  // namespace
}  // namespace sv::sim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  try {
    sv::sim::run(input);
  } catch (const sv::sim::Error& error) {
    require(false, error.what());
  }
  return 0;
}
