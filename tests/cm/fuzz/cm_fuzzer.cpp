// Runs a sequence of commands through the decoder and a real connection manager.
//
// An input begins with some of the steps that make a connection. Each later step is a command
// number, a channel, an id, and bytes to lay over a command that is valid.
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <fuzzer/FuzzedDataProvider.h>

#include <filesystem>

#include "provider/cm/bytes.h"
#include "provider/cm/executor.h"
#include "provider/cm/path_record.h"
#include "sim/os/error.h"

namespace sv::provider::cm {
namespace {

using Bytes = std::vector<std::byte>;
using sim::cm::Channel;
using sim::cm::Manager;

class Program final : public Caller {
 public:
  explicit Program(FuzzedDataProvider& input) : input_(input) {
    for (Channel& channel : channels) channel.on_event = [] {};
  }

  void read(uint64_t, std::span<std::byte> bytes) override {
    if (!bytes.empty()) input_.ConsumeData(bytes.data(), bytes.size());
  }
  void write(uint64_t address, std::span<const std::byte> bytes) override {
    if (address % 2 != 0) sim::refuse(EFAULT, "odd addresses lead nowhere");
    response_.assign(bytes.begin(), bytes.end());
  }
  Channel& channel_of(int descriptor) override { return channels[descriptor & 1]; }

  std::array<Channel, 2> channels;

 private:
  FuzzedDataProvider& input_;
  Bytes response_;
};

template <class T>
Bytes body_of(const T& command) {
  return {bytes_of(command).begin(), bytes_of(command).end()};
}

sockaddr_in6 ipv4(uint32_t host) {
  const sockaddr_in address{AF_INET, htons(7000), {htonl(host)}};
  return from_bytes<sockaddr_in6>(bytes_of(address));
}

__kernel_sockaddr_storage stored(uint32_t host) {
  return from_bytes<__kernel_sockaddr_storage>(bytes_of(ipv4(host)));
}

// The variant chooses between two forms of some commands.
Bytes valid_body(uint32_t number, uint32_t id, bool variant) {
  constexpr uint16_t kSize = sizeof(sockaddr_in);
  switch (number) {
    case RDMA_USER_CM_CMD_CREATE_ID:
      return body_of(rdma_ucm_create_id{
          .uid = 1, .ps = variant ? uint16_t{RDMA_PS_UDP} : uint16_t{RDMA_PS_TCP}});
    case RDMA_USER_CM_CMD_BIND_IP:
      return body_of(rdma_ucm_bind_ip{.addr = ipv4(INADDR_LOOPBACK), .id = id});
    case RDMA_USER_CM_CMD_RESOLVE_IP:
      return body_of(rdma_ucm_resolve_ip{.dst_addr = ipv4(INADDR_LOOPBACK), .id = id});
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      return body_of(rdma_ucm_resolve_route{id, 1});
    case RDMA_USER_CM_CMD_CONNECT:
      return body_of(rdma_ucm_connect{.conn_param = {.valid = 1}, .id = id});
    case RDMA_USER_CM_CMD_ACCEPT:
      return body_of(rdma_ucm_accept{.uid = 1, .conn_param = {.valid = !variant}, .id = id});
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
      return body_of(rdma_ucm_join_ip_mcast{.addr = ipv4(INADDR_ALLHOSTS_GROUP), .id = id});
    case RDMA_USER_CM_CMD_JOIN_MCAST:
      return body_of(
          rdma_ucm_join_mcast{.id = id, .addr_size = kSize, .addr = stored(INADDR_ALLHOSTS_GROUP)});
    case RDMA_USER_CM_CMD_BIND:
      return body_of(rdma_ucm_bind{.id = id, .addr_size = kSize, .addr = stored(INADDR_LOOPBACK)});
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
      return body_of(
          rdma_ucm_resolve_addr{.id = id, .dst_size = kSize, .dst_addr = stored(INADDR_LOOPBACK)});
    case RDMA_USER_CM_CMD_SET_OPTION:
      return body_of(variant ? rdma_ucm_set_option{0, id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
                                                   sizeof(ibv_path_data)}
                             : rdma_ucm_set_option{0, id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR,
                                                   sizeof(int)});
    case RDMA_USER_CM_CMD_DESTROY_ID:
    case RDMA_USER_CM_CMD_QUERY_ROUTE:
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
    case RDMA_USER_CM_CMD_MIGRATE_ID:
    case RDMA_USER_CM_CMD_QUERY:
      return body_of(rdma_ucm_set_option{.id = id});  // all begin with an address, then the id
    default:
      return body_of(rdma_ucm_resolve_addr{.id = id});  // the longest of those that begin with it
  }
}

struct Step {
  uint32_t number;
  uint8_t channel;
  bool variant = false;
  uint8_t age = 0;  // of its id among the channel's: 0 is the newest
};

std::vector<Step> connecting(bool is_datagram) {
  return {{RDMA_USER_CM_CMD_CREATE_ID, 0, is_datagram},
          {RDMA_USER_CM_CMD_BIND_IP, 0},
          {RDMA_USER_CM_CMD_LISTEN, 0},
          {RDMA_USER_CM_CMD_CREATE_ID, 1, is_datagram},
          {RDMA_USER_CM_CMD_RESOLVE_IP, 1},
          {RDMA_USER_CM_CMD_RESOLVE_ROUTE, 1},
          {RDMA_USER_CM_CMD_CONNECT, 1},
          {RDMA_USER_CM_CMD_GET_EVENT, 0},
          {RDMA_USER_CM_CMD_ACCEPT, 0},
          {RDMA_USER_CM_CMD_ACCEPT, 1, true}};
}

// Handles depend on earlier inputs, and ages do not.
Bytes valid_command(Manager& manager, const Channel& channel, const Step& step) {
  std::vector<uint32_t> handles(channel.handles.begin(), channel.handles.end());
  std::ranges::sort(handles, std::greater(),
                    [&](uint32_t handle) { return manager.ids().with_handle(handle)->serial; });
  const Bytes body = valid_body(
      step.number, step.age < handles.size() ? handles[step.age] : step.age, step.variant);
  Bytes bytes = body_of(rdma_ucm_cmd_hdr{step.number, static_cast<uint16_t>(body.size()), 1024});
  bytes.insert(bytes.end(), body.begin(), body.end());
  return bytes;
}

void spoil(Bytes& bytes, FuzzedDataProvider& input) {
  for (auto changes = input.ConsumeIntegral<uint8_t>() % 16; changes > 0; --changes) {
    const auto place = input.ConsumeIntegralInRange<size_t>(0, bytes.size());
    if (place == bytes.size()) {
      bytes.resize(input.ConsumeIntegralInRange<size_t>(0, bytes.size()));
    } else {
      bytes[place] = std::byte{input.ConsumeIntegral<uint8_t>()};
    }
  }
  bytes.shrink_to_fit();
}

Manager& start_manager() {
  static std::string folder = std::filesystem::temp_directory_path() / "cm-fuzzer-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) std::abort();
  // Timeouts of a millisecond, so that they race with the commands.
  sim::FabricConfig config{.time_scale = 2.5e-4, .devices = std::vector<sim::DeviceConfig>(2)};
  config.devices[1].link_layer = sim::LinkLayer::ethernet;
  sim::Fabric::create(folder, config);
  setenv(sim::kFabricVariable, folder.c_str(), 1);
  std::atexit([] { std::filesystem::remove_all(folder); });
  return Manager::current();
}

void run(FuzzedDataProvider& input) {
  static Manager& manager = start_manager();
  Program program(input);
  const auto take = [&](const Step& step, bool spoiled) {
    Channel& channel = program.channel_of(step.channel);
    const Manager::Turn turn(manager);
    Bytes bytes = valid_command(manager, channel, step);
    if (spoiled) spoil(bytes, input);
    verb_of(bytes);
    try {
      execute(manager, channel, program, decode(bytes));
    } catch (const sim::Error& error) {
      if (error.number() <= 0) std::abort();
    }
  };
  std::vector<Step> opening = connecting(input.ConsumeBool());
  opening.resize(input.ConsumeIntegralInRange<size_t>(0, opening.size()));
  for (const Step& step : opening) take(step, false);
  while (input.remaining_bytes() != 0) {
    take({input.ConsumeIntegralInRange<uint32_t>(0, RDMA_USER_CM_CMD_JOIN_MCAST + 3),
          input.ConsumeIntegral<uint8_t>(), input.ConsumeBool(),
          input.ConsumeIntegralInRange<uint8_t>(0, 7)},
         true);
  }
  const Manager::Turn turn(manager);
  for (Channel& channel : program.channels) manager.close(channel);
  manager.ids().for_each([](sim::cm::Id&) { std::abort(); });
}

}  // namespace
}  // namespace sv::provider::cm

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  sv::provider::cm::run(input);
  return 0;
}
