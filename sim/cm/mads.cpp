#include "sim/cm/mads.h"

#include <endian.h>

#include "sim/cm/id.h"
#include "sim/fabric/wire.h"

namespace sv::sim::cm {
namespace {

using ib::CmAttribute;
using ib::CmMad;

// In the order of CmAttribute.
constexpr std::array kKinds{Kind::req,  Kind::mra,  Kind::rej,      Kind::rep,     Kind::rtu,
                            Kind::dreq, Kind::drep, Kind::sidr_req, Kind::sidr_rep};
constexpr auto kFirstAttribute = static_cast<size_t>(CmAttribute::req);

// In the order of their codes in a REQ. The third is RD, which nothing has.
constexpr std::array<uint8_t, 4> kQpTypes{IBV_QPT_RC, IBV_QPT_UC, 0, IBV_QPT_XRC_SEND};

// As exponents of 4.096 us, those of kResponseTimeout and kProgramTimeout.
constexpr uint8_t kResponseExponent = 20;
constexpr uint8_t kProgramExponent = 24;
constexpr uint16_t kPermissiveLid = 0xffff;

constexpr std::array<std::pair<uint8_t Parameters::*, uint64_t CmMad::*>, 6> kCounts{{
    {&Parameters::responder_resources, &CmMad::responder_resources},
    {&Parameters::initiator_depth, &CmMad::initiator_depth},
    {&Parameters::flow_control, &CmMad::flow_control},
    {&Parameters::retry_count, &CmMad::retry_count},
    {&Parameters::rnr_retry_count, &CmMad::rnr_retry_count},
    {&Parameters::srq, &CmMad::srq},
}};

// It leads the private data of a request (IBA annex A11).
struct IpHeader {
  uint8_t version;
  uint8_t ip_version;  // in the upper half
  uint16_t source_port;
  IpAddress source;
  IpAddress destination;
};

// There an IPv4 address has only zeros before it.
IpAddress padded(IpAddress ip) {
  if (is_ipv4(ip)) std::fill_n(ip.begin(), kIpv4Offset, 0);
  return ip;
}

Endpoint endpoint_of(const Fabric& fabric, Family family, const IpAddress& ip, uint16_t port) {
  Endpoint endpoint = Endpoint::wildcard(family);
  const size_t first = family == Family::ipv4 ? kIpv4Offset : 0;
  std::copy(ip.begin() + first, ip.end(), endpoint.address.begin() + first);
  endpoint.port = port;
  if (endpoint.is_link_local()) endpoint.scope = fabric.config().wire.index;
  return endpoint;
}

void put_request(const Fabric& fabric, const Message& request, CmMad& mad) {
  const Route& route = request.route;
  const IpHeader header{0, static_cast<uint8_t>(is_ipv4(request.destination.address) ? 0x40 : 0x60),
                        htobe16(request.source.port), padded(request.source.address),
                        padded(request.destination.address)};
  std::shift_right(mad.private_data.begin(), mad.private_data.end(), sizeof header);
  std::memcpy(mad.private_data.data(), &header, sizeof header);
  mad.service_id =
      static_cast<uint64_t>(request.destination.space) << 16 | request.destination.port;
  mad.service_type = std::ranges::find(kQpTypes, request.from.identity.qp_type) - kQpTypes.begin();
  mad.extended_type = request.from.identity.qp_type == IBV_QPT_XRC_SEND ? 1 : 0;
  mad.max_retries = kRetries;
  mad.pkey = kDefaultPkey;
  mad.lid = kPermissiveLid;
  mad.mtu = route.mtu;
  mad.traffic_class = route.traffic_class;
  mad.hop_limit = path_of(fabric, route).hop_limit;
  mad.ack_timeout = route.ack_timeout();
  mad.local_gid = as_ip(gid_of(fabric, route.local));
  mad.remote_gid = as_ip(gid_of(fabric, route.remote));
}

// False if it makes no sense.
bool take_request(const Fabric& fabric, const CmMad& mad, const ib::Flow& flow, Message& request) {
  const bool is_lookup = request.kind == Kind::sidr_req;
  request.from.identity.qp_type = is_lookup ? uint8_t{IBV_QPT_UD} : kQpTypes[mad.service_type % 4];
  request.route = {
      .local = {.port = kWirePort, .beyond_wire = flow.source},
      .remote = attachment_of(fabric, kWirePort, flow.destination),
      .mtu = static_cast<uint8_t>(is_lookup ? uint64_t{fabric.device(0).mtu} : mad.mtu),
      .traffic_class = static_cast<uint8_t>(mad.traffic_class)};
  if (!is_lookup) request.route.packet_lifetime = std::max<uint8_t>(mad.ack_timeout, 1) - 1;

  IpHeader header{};
  auto& data = request.parameters.private_data;
  std::memcpy(&header, data.data(), sizeof header);
  std::shift_left(data.begin(), data.end(), sizeof header);
  const Family family = header.ip_version >> 4 == 4 ? Family::ipv4 : Family::ipv6;
  const auto space = static_cast<PortSpace>(mad.service_id >> 16);
  const Endpoint destination =
      endpoint_of(fabric, family, header.destination, static_cast<uint16_t>(mad.service_id));
  if (mad.service_id >> 32 == 0 && header.version == 0 && request.from.identity.qp_type != 0 &&
      has_gid(fabric, kWirePort, destination.as_gid())) {
    request.source = endpoint_of(fabric, family, header.source, be16toh(header.source_port));
    request.destination = destination;
    request.destination.space = space;
  }
  return is_lookup ||
         (mad.mtu >= IBV_MTU_256 && mad.mtu <= IBV_MTU_4096 && mad.local_gid == flow.source);
}

Cause cause_of(const Message& message) {
  if (message.kind == Kind::sidr_rep && message.status == kLookupNoListener)
    return Cause::no_listener;
  if (message.kind != Kind::rej) return Cause::program;
  return message.status == kRejectNoListener ? Cause::no_listener
         : message.status == kRejectStale    ? Cause::stale
                                             : Cause::unknown;
}

}  // namespace

CmMad mad_of(const Fabric& fabric, const Message& message) {
  const Parameters& parameters = message.parameters;
  CmMad mad{.attribute = static_cast<CmAttribute>(std::ranges::find(kKinds, message.kind) -
                                                  kKinds.begin() + kFirstAttribute),
            .guid = node_guid(fabric, kWirePort.device),
            .ece_vendor = parameters.ece_vendor,
            .ece_options = parameters.ece_options,
            .qkey = parameters.qkey,
            .qpn = parameters.qpn.value(),
            .starting_psn = message.first_psn.value(),
            .response_timeout = message.kind == Kind::mra ? kProgramExponent : kResponseExponent,
            .status = static_cast<uint16_t>(message.status)};
  for (const auto& [ours, theirs] : kCounts) mad.*theirs = parameters.*ours;
  std::copy_n(parameters.private_data.begin(), mad.private_data.size(), mad.private_data.begin());
  if (is_request(message.kind)) put_request(fabric, message, mad);
  // By that Linux finds a connection whose own ID the sender never learnt.
  if (message.kind == Kind::rej && message.status == kRejectTimeout) {
    mad.info_length = sizeof mad.guid;
  } else if (message.kind == Kind::rej) {
    mad.guid = 0;
  }
  return mad;
}

std::optional<Message> message_of(const Fabric& fabric, const CmMad& mad, const ib::Flow& flow) {
  Message message{.kind = kKinds.at(static_cast<size_t>(mad.attribute) - kFirstAttribute),
                  .status = static_cast<int32_t>(mad.status),
                  .first_psn = hw::Psn(mad.starting_psn),
                  .parameters = {.qpn = hw::Qpn(mad.qpn),
                                 .qkey = static_cast<uint32_t>(mad.qkey),
                                 .ece_vendor = static_cast<uint32_t>(mad.ece_vendor),
                                 .ece_options = static_cast<uint32_t>(mad.ece_options)}};
  message.cause = cause_of(message);
  message.from.qpn = message.parameters.qpn;
  for (const auto& [ours, theirs] : kCounts) message.parameters.*ours = mad.*theirs;
  std::ranges::copy(mad.private_data, message.parameters.private_data.begin());
  message.parameters.private_size = private_data_size(message.kind, Family::ipv4);
  if (is_request(message.kind) && !take_request(fabric, mad, flow, message)) return std::nullopt;
  return message;
}

}  // namespace sv::sim::cm
