// Answers the requests by which RDMA netlink discovers devices, as Linux's core/nldev.c does.
//
// The program gets a real netlink socket of the family that has no kernel behind it. We see what it
// sends and post the answers to it, so binding, options, polling and receiving are all the
// kernel's.
#include "provider/kernel/netlink.h"

#include <endian.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <cstring>
#include <vector>

#include "provider/abi/driver.h"
#include "provider/abi/library.h"
#include "provider/cm/bytes.h"
#include "provider/kernel/device_file.h"
#include "sim/fabric/addresses.h"
#include "sim/os/error.h"
#include "sim/service/lifetime.h"
#include "sim/sysfs/layout.h"

namespace sv::provider {
namespace {

namespace os = sim::os;
namespace sysfs = sim::sysfs;
using Bytes = std::span<const std::byte>;
using cm::bytes_of;
using cm::from_bytes;
using sim::Fabric;
using sim::refuse;

class Answer {
 public:
  template <class T>
  Answer& add(uint16_t type, T value) {
    return add_bytes(type, bytes_of(value));
  }
  Answer& add_text(uint16_t type, std::string_view text) {
    const std::string ended(text);
    return add_bytes(type, std::as_bytes(std::span(ended.c_str(), ended.size() + 1)));
  }
  Bytes bytes() const { return bytes_; }

 private:
  Answer& add_bytes(uint16_t type, Bytes value) {
    const nlattr header{static_cast<uint16_t>(NLA_HDRLEN + value.size()), type};
    const size_t start = bytes_.size();
    bytes_.resize(start + NLA_ALIGN(header.nla_len));
    std::memcpy(&bytes_[start], &header, sizeof header);
    std::ranges::copy(value, &bytes_[start + NLA_HDRLEN]);
    return *this;
  }

  std::vector<std::byte> bytes_;
};

struct Request {
  nlmsghdr header;
  Bytes attributes;

  bool is_dump() const { return (header.nlmsg_flags & NLM_F_DUMP) != 0; }

  Bytes find(uint16_t type) const {
    for (Bytes rest = attributes; rest.size() >= NLA_HDRLEN;) {
      const auto next = from_bytes<nlattr>(rest);
      if (next.nla_len < NLA_HDRLEN || next.nla_len > rest.size()) break;
      if (next.nla_type == type) return rest.first(next.nla_len).subspan(NLA_HDRLEN);
      rest = rest.subspan(std::min<size_t>(NLA_ALIGN(next.nla_len), rest.size()));
    }
    refuse(EINVAL, "an attribute is missing");
  }

  uint32_t number(uint16_t type, uint32_t least, uint32_t count) const {
    const auto value = from_bytes<uint32_t>(find(type));
    if (value - least >= count) refuse(EINVAL, "there is no such device or port");
    return value;
  }
  uint32_t device(const Fabric& fabric) const {
    const sim::HostConfig& host = fabric.own_host();
    return host.first_device + number(RDMA_NLDEV_ATTR_DEV_INDEX, 0, host.device_count);
  }
};

Answer naming(const Fabric& fabric, uint32_t device) {
  return Answer()
      .add(RDMA_NLDEV_ATTR_DEV_INDEX, fabric.slot_of(device))
      .add_text(RDMA_NLDEV_ATTR_DEV_NAME, fabric.device(device).name.view());
}

Answer describe_device(const Fabric& fabric, uint32_t index) {
  const sim::DeviceConfig& device = fabric.device(index);
  const char* const protocol = device.is_iwarp() ? "iw" : device.is_roce() ? "roce" : "ib";
  return naming(fabric, index)
      .add(RDMA_NLDEV_ATTR_PORT_INDEX, device.ports)
      .add_text(RDMA_NLDEV_ATTR_FW_VERSION, sim::kFirmwareVersion)
      .add(RDMA_NLDEV_ATTR_NODE_GUID, node_guid(fabric, index))
      .add(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, node_guid(fabric, index))
      .add<uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, device.is_iwarp() ? IBV_NODE_RNIC : IBV_NODE_CA)
      .add_text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, protocol);
}

Answer describe_port(const Fabric& fabric, uint32_t device, uint32_t number) {
  constexpr uint8_t kLinkUp = 5;
  constexpr uint8_t kDisabled = 3;
  const sim::PortId port{static_cast<uint16_t>(device), static_cast<uint8_t>(number)};
  const bool is_active = fabric.is_active(port);
  Answer answer = naming(fabric, device);
  answer.add(RDMA_NLDEV_ATTR_PORT_INDEX, number)
      .add<uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, is_active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN)
      .add(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, is_active ? kLinkUp : kDisabled);
  if (fabric.device(device).link_layer == sim::LinkLayer::ethernet) {
    return answer.add(RDMA_NLDEV_ATTR_NDEV_INDEX, fabric.port(port).netdev_index)
        .add_text(RDMA_NLDEV_ATTR_NDEV_NAME, fabric.port(port).netdev.view());
  }
  const ibv_gid gid = gid_of(fabric, port, 0).value_or(ibv_gid{});
  return answer.add<uint64_t>(RDMA_NLDEV_ATTR_SUBNET_PREFIX, be64toh(gid.global.subnet_prefix))
      .add<uint32_t>(RDMA_NLDEV_ATTR_LID, lid_of(fabric, port))
      .add<uint32_t>(RDMA_NLDEV_ATTR_SM_LID, sim::kSubnetManagerLid)
      .add<uint8_t>(RDMA_NLDEV_ATTR_LMC, 0);
}

// Not that of rdma_cm: if librdmacm knows its number, it hides why opening it has failed.
Answer describe_node(const Fabric& fabric, const Request& request) {
  const Bytes given = request.find(RDMA_NLDEV_ATTR_CHARDEV_TYPE);
  const auto* const text = reinterpret_cast<const char*>(given.data());
  std::string name(text, strnlen(text, given.size()));
  if (name != sysfs::kVerbsNodePrefix) refuse(ENOENT, "there is no such node");
  name += std::to_string(fabric.slot_of(request.device(fabric)));
  abi::require_shared_library();  // nobody but libibverbs asks this
  return Answer()
      .add<uint64_t>(RDMA_NLDEV_ATTR_CHARDEV, sysfs::node_number(name))
      .add<uint64_t>(RDMA_NLDEV_ATTR_CHARDEV_ABI, 1)
      .add_text(RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
}

Answer describe_system(const Fabric& fabric) {
  const auto& devices = fabric.config().devices;
  const bool copies = std::ranges::all_of(
      devices, [](const sim::DeviceConfig& device) { return device.behaviour.copy_on_fork; });
  return Answer()
      .add<uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 1)
      .add<uint8_t>(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, copies);
}

std::vector<Answer> answers_to(const Fabric& fabric, const Request& request) {
  std::vector<Answer> all;
  switch (request.header.nlmsg_type) {
    case RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET):
      if (!request.is_dump()) return {describe_device(fabric, request.device(fabric))};
      for (uint32_t device = fabric.own_host().first_device; fabric.own_host().has(device);
           ++device) {
        if (!fabric.is_removed(device)) all.push_back(describe_device(fabric, device));
      }
      return all;
    case RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_PORT_GET): {
      const uint32_t device = request.device(fabric);
      const uint32_t ports = fabric.device(device).ports;
      if (!request.is_dump()) {
        return {
            describe_port(fabric, device, request.number(RDMA_NLDEV_ATTR_PORT_INDEX, 1, ports))};
      }
      for (uint32_t port = 1; port <= ports; ++port) {
        all.push_back(describe_port(fabric, device, port));
      }
      return all;
    }
    case RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET_CHARDEV):
      return {describe_node(fabric, request)};
    case RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_SYS_GET):
      return {describe_system(fabric)};
    default:
      refuse(EOPNOTSUPP, "only discovery is answered");
  }
}

class NetlinkSocket final : public DeviceFile {
 public:
  explicit NetlinkSocket(const Fabric& fabric) : fabric_(fabric) {}

  ssize_t read(int descriptor, std::span<std::byte> buffer) override {
    const ssize_t got = ::read(descriptor, buffer.data(), buffer.size());
    return got < 0 ? -errno : got;
  }
  ssize_t write(int descriptor, Bytes bytes) override { return send(descriptor, bytes); }

  ssize_t send(int descriptor, Bytes bytes) override {
    for (Bytes rest = bytes; rest.size() >= NLMSG_HDRLEN;) {
      const auto header = from_bytes<nlmsghdr>(rest);
      if (header.nlmsg_len < NLMSG_HDRLEN || header.nlmsg_len > rest.size()) break;
      serve(descriptor, {header, rest.first(header.nlmsg_len).subspan(NLMSG_HDRLEN)});
      rest = rest.subspan(std::min<size_t>(NLMSG_ALIGN(header.nlmsg_len), rest.size()));
    }
    return std::ssize(bytes);
  }

 private:
  void serve(int descriptor, const Request& request) const {
    sockaddr_nl self{.nl_family = AF_NETLINK};
    socklen_t size = sizeof self;
    os::call(SYS_bind, descriptor, &self,
             size);  // as its first send would have, unless it is bound
    os::call(SYS_getsockname, descriptor, &self, &size);
    self.nl_groups = 0;
    const auto post = [&](uint16_t type, uint16_t flags, Bytes body) {
      nlmsghdr header{static_cast<uint32_t>(NLMSG_HDRLEN + body.size()), type, flags,
                      request.header.nlmsg_seq, self.nl_pid};
      std::array<iovec, 2> parts{
          {{&header, sizeof header}, {const_cast<std::byte*>(body.data()), body.size()}}};
      const msghdr message{&self, size, parts.data(), parts.size()};
      os::call(SYS_sendmsg, descriptor, &message, MSG_DONTWAIT);
    };

    nlmsgerr outcome{0, request.header};
    try {
      for (const Answer& answer : answers_to(fabric_, request)) {
        post(request.header.nlmsg_type, request.is_dump() ? NLM_F_MULTI : 0, answer.bytes());
      }
      if (request.is_dump()) return post(NLMSG_DONE, NLM_F_MULTI, bytes_of(outcome.error));
      if ((request.header.nlmsg_flags & NLM_F_ACK) == 0) return;
    } catch (const sim::Error& error) {
      outcome.error = -error.number();
    }
    post(NLMSG_ERROR, NLM_F_CAPPED, bytes_of(outcome));
  }

  const Fabric& fabric_;
};

}  // namespace

// Where it fails, libibverbs goes by sysfs.
int open_netlink(int type) {
  try {
    auto file = std::make_shared<NetlinkSocket>(sim::own_fabric());
    os::Descriptor socket(os::call(SYS_socket, AF_NETLINK, type, NETLINK_USERSOCK));
    if (!socket) return -socket.error();
    attach_file(socket.get(), std::move(file));
    return socket.release();
  } catch (const sim::Error& error) {
    // With these sysfs lists nothing either, so no ibv_open_device will come to say why.
    static std::atomic<bool> has_told;
    const bool is_shut = error.number() == EACCES;
    if ((is_shut || error.number() == ENOENT) && !has_told.exchange(true)) {
      abi::print_refusal(sim::concat(
          error.what(), is_shut ? "; a fabric serves only the user who made it: change user first, "
                                  "and then use `shadowverbs run`"
                                : "; the fabric has been removed, or this process cannot see it"));
    }
    return -EPROTONOSUPPORT;
  }
}

}  // namespace sv::provider
