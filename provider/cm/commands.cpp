#include "provider/cm/commands.h"

#include <rdma/rdma_user_cm.h>
#include <sys/socket.h>

#include "provider/cm/bytes.h"
#include "provider/cm/socket_address.h"
#include "sim/os/error.h"

namespace sv::provider::cm {
namespace {

using sim::refuse;
using sim::Verb;
using sim::cm::Endpoint;
using sim::cm::Parameters;
using sim::cm::PortSpace;
using std::chrono::milliseconds;

// rdma_ucm_write_cm_event and its events, which older kernel headers lack.
struct WrittenEvent {
  uint32_t id;
  uint32_t reserved;
  uint32_t event;
  int32_t status;
  uint64_t argument;
};
constexpr uint32_t kUserEvent = 18;
constexpr uint32_t kInternalEvent = 19;

// What follows the header.
struct Body {
  std::span<const std::byte> bytes;
  uint16_t response_room;

  // Fields from `least` on came with a later release, and may be absent.
  template <class T>
  T as(size_t least = sizeof(T)) const {
    if (bytes.size() < least)
      refuse(EINVAL, "the command has ", bytes.size(), " bytes, not ", least);
    return from_bytes<T>(bytes);
  }

  Command answered(const Request& request, std::optional<uint32_t> id, uint64_t response,
                   size_t least) const {
    if (response_room < least) {
      refuse(ENOSPC, "the response needs ", least, " bytes, not ", response_room);
    }
    return {request, id, response, response_room};
  }
};

Endpoint sized_address(const __kernel_sockaddr_storage& address, size_t size) {
  const Endpoint endpoint = read_address(bytes_of(address));
  if (size != address_size(bytes_of(address))) {
    refuse(EINVAL, "an address of its family is not ", size, " bytes long");
  }
  return endpoint;
}

void check_reserved(uint32_t field) {
  if (field != 0) refuse(EINVAL, "a reserved field is not zero");
}

Parameters parameters_of(const rdma_ucm_conn_param& given, const rdma_ucm_ece& ece) {
  Parameters parameters{.qpn = hw::Qpn(given.qp_num),
                        .qkey = given.qkey,
                        .ece_vendor = ece.vendor_id,
                        .ece_options = ece.attr_mod,
                        .responder_resources = given.responder_resources,
                        .initiator_depth = given.initiator_depth,
                        .flow_control = given.flow_control,
                        .retry_count = given.retry_count,
                        .rnr_retry_count = given.rnr_retry_count,
                        .srq = given.srq,
                        .private_size = given.private_data_len};
  std::ranges::copy(given.private_data, parameters.private_data.begin());
  return parameters;
}

Command create_id(const Body& body) {
  const auto given = body.as<rdma_ucm_create_id>();
  const auto space = static_cast<PortSpace>(given.ps);
  uint8_t qp_type = given.qp_type;
  if (space == PortSpace::tcp) {
    qp_type = IBV_QPT_RC;
  } else if (space == PortSpace::udp || space == PortSpace::ipoib) {
    qp_type = IBV_QPT_UD;
  } else if (space != PortSpace::ib) {
    refuse(EINVAL, "there is no port space ", sim::Hex{given.ps});
  }
  return body.answered(CreateId{given.uid, space, qp_type}, {}, given.response,
                       sizeof(rdma_ucm_create_id_resp));
}

Command destroy_id(const Body& body) {
  const auto given = body.as<rdma_ucm_destroy_id>();
  return body.answered(DestroyId{}, given.id, given.response, sizeof(rdma_ucm_destroy_id_resp));
}

Command bind_ip(const Body& body) {
  const auto given = body.as<rdma_ucm_bind_ip>();
  return {Bind{read_address(bytes_of(given.addr))}, given.id};
}

Command bind(const Body& body) {
  const auto given = body.as<rdma_ucm_bind>();
  check_reserved(given.reserved);
  return {Bind{sized_address(given.addr, given.addr_size)}, given.id};
}

Command resolve_ip(const Body& body) {
  const auto given = body.as<rdma_ucm_resolve_ip>();
  const bool has_source = given.src_addr.sin6_family != AF_UNSPEC;
  return {ResolveAddress{has_source ? read_address(bytes_of(given.src_addr)) : Endpoint{},
                         read_address(bytes_of(given.dst_addr)), milliseconds(given.timeout_ms)},
          given.id};
}

Command resolve_address(const Body& body) {
  const auto given = body.as<rdma_ucm_resolve_addr>();
  check_reserved(given.reserved);
  return {ResolveAddress{
              given.src_size != 0 ? sized_address(given.src_addr, given.src_size) : Endpoint{},
              sized_address(given.dst_addr, given.dst_size), milliseconds(given.timeout_ms)},
          given.id};
}

Command resolve_route(const Body& body) {
  const auto given = body.as<rdma_ucm_resolve_route>();
  return {ResolveRoute{milliseconds(given.timeout_ms)}, given.id};
}

Command query_route(const Body& body) {
  const auto given = body.as<rdma_ucm_query>();
  return body.answered(Query{Query::Topic::route}, given.id, given.response,
                       offsetof(rdma_ucm_query_route_resp, ibdev_index));
}

Command query(const Body& body) {
  const auto given = body.as<rdma_ucm_query>();
  if (given.option > RDMA_USER_CM_QUERY_GID) refuse(ENOSYS, "there is no query ", given.option);
  const auto topic = static_cast<Query::Topic>(given.option);
  return body.answered(Query{topic}, given.id, given.response,
                       topic == Query::Topic::path
                           ? sizeof(rdma_ucm_query_path_resp)
                           : offsetof(rdma_ucm_query_addr_resp, ibdev_index));
}

Command connect(const Body& body) {
  const auto given = body.as<rdma_ucm_connect>(offsetof(rdma_ucm_connect, ece));
  if (given.conn_param.valid == 0) refuse(EINVAL, "the command has no connection parameters");
  return {Connect{parameters_of(given.conn_param, given.ece)}, given.id};
}

Command listen(const Body& body) {
  const auto given = body.as<rdma_ucm_listen>();
  return {Listen{given.backlog}, given.id};
}

Command accept(const Body& body) {
  const auto given = body.as<rdma_ucm_accept>(offsetof(rdma_ucm_accept, ece));
  if (given.conn_param.valid == 0) return {Establish{}, given.id};
  return {Accept{parameters_of(given.conn_param, given.ece), given.uid}, given.id};
}

Command reject(const Body& body) {
  const auto given = body.as<rdma_ucm_reject>();
  Reject request{{.private_size = given.private_data_len}, sim::cm::kRejectByProgram};
  if (given.reason == sim::cm::kRejectVendorOption) {
    request.reason = sim::cm::kRejectVendorOption;
  } else if (given.reason != 0 && given.reason != sim::cm::kRejectByProgram) {
    refuse(EINVAL, "a program cannot reject with reason ", given.reason);
  }
  std::ranges::copy(given.private_data, request.parameters.private_data.begin());
  return {request, given.id};
}

Command disconnect(const Body& body) { return {Disconnect{}, body.as<rdma_ucm_disconnect>().id}; }

Command init_qp_attributes(const Body& body) {
  const auto given = body.as<rdma_ucm_init_qp_attr>();
  if (given.qp_state > IBV_QPS_ERR) refuse(EINVAL, "there is no QP state ", given.qp_state);
  return body.answered(InitQpAttributes{static_cast<ibv_qp_state>(given.qp_state)}, given.id,
                       given.response, sizeof(ib_uverbs_qp_attr));
}

Command get_event(const Body& body) {
  return body.answered(GetEvent{}, {}, body.as<rdma_ucm_get_event>().response,
                       offsetof(rdma_ucm_event_resp, reserved));
}

Command set_option(const Body& body) {
  const auto given = body.as<rdma_ucm_set_option>();
  return {SetOption{given.level, given.optname, given.optval, given.optlen}, given.id};
}

Command notify(const Body& body) {
  const auto given = body.as<rdma_ucm_notify>();
  if (given.event > IBV_EVENT_WQ_FATAL) refuse(EINVAL, "there is no event ", given.event);
  return {Notify{static_cast<ibv_event_type>(given.event)}, given.id};
}

Command join_ip(const Body& body) {
  const auto given = body.as<rdma_ucm_join_ip_mcast>();
  return body.answered(Join{read_address(bytes_of(given.addr)), given.uid}, given.id,
                       given.response, sizeof(rdma_ucm_create_id_resp));
}

// A send-only member differs only in that librdmacm does not attach its QP.
Command join(const Body& body) {
  const auto given = body.as<rdma_ucm_join_mcast>();
  if (given.join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) {
    refuse(EINVAL, "there is no join flag ", given.join_flags);
  }
  return body.answered(Join{sized_address(given.addr, given.addr_size), given.uid}, given.id,
                       given.response, sizeof(rdma_ucm_create_id_resp));
}

Command leave(const Body& body) {
  const auto given = body.as<rdma_ucm_destroy_id>();
  return body.answered(Leave{given.id}, {}, given.response, sizeof(rdma_ucm_destroy_id_resp));
}

Command migrate(const Body& body) {
  const auto given = body.as<rdma_ucm_migrate_id>();
  return body.answered(Migrate{static_cast<int>(given.fd)}, given.id, given.response,
                       sizeof(rdma_ucm_migrate_resp));
}

Command write_event(const Body& body) {
  const auto given = body.as<WrittenEvent>();
  if (given.event != kUserEvent && given.event != kInternalEvent) {
    refuse(EINVAL, "a program cannot write event ", given.event);
  }
  return {WriteEvent{static_cast<sim::cm::EventType>(given.event), given.status, given.argument},
          given.id};
}

Command get_option(const Body&) { refuse(ENOSYS, "options cannot be read, as on Linux"); }

Command resolve_service(const Body&) {
  refuse(EOPNOTSUPP, "the fabric has no subnet administrator to hold service records");
}

struct Decoder {
  Command (*decode)(const Body&);
  std::optional<Verb> verb;
};

// By command number.
constexpr auto kDecoders = std::to_array<Decoder>({
    {create_id, Verb::rdma_create_id},
    {destroy_id, Verb::rdma_destroy_id},
    {bind_ip, Verb::rdma_bind_addr},
    {resolve_ip, Verb::rdma_resolve_addr},
    {resolve_route, Verb::rdma_resolve_route},
    {query_route},
    {connect, Verb::rdma_connect},
    {listen, Verb::rdma_listen},
    {accept, Verb::rdma_accept},
    {reject, Verb::rdma_reject},
    {disconnect, Verb::rdma_disconnect},
    {init_qp_attributes, Verb::rdma_init_qp_attr},
    {get_event, Verb::rdma_get_cm_event},
    {get_option},
    {set_option, Verb::rdma_set_option},
    {notify, Verb::rdma_notify},
    {join_ip, Verb::rdma_join_multicast},
    {leave, Verb::rdma_leave_multicast},
    {migrate, Verb::rdma_migrate_id},
    {query},
    {bind, Verb::rdma_bind_addr},
    {resolve_address, Verb::rdma_resolve_addr},
    {join, Verb::rdma_join_multicast},
    {resolve_service},
    {write_event},
});
static_assert(kDecoders.size() == RDMA_USER_CM_CMD_JOIN_MCAST + 3);

}  // namespace

Command decode(std::span<const std::byte> bytes) {
  const auto header = from_bytes<rdma_ucm_cmd_hdr>(bytes);
  if (bytes.size() < sizeof header + header.in) refuse(EINVAL, "the command is cut short");
  if (header.cmd >= kDecoders.size()) refuse(EINVAL, "there is no command ", header.cmd);
  return kDecoders[header.cmd].decode({bytes.subspan(sizeof header, header.in), header.out});
}

std::optional<Verb> verb_of(std::span<const std::byte> bytes) {
  const auto header = from_bytes<rdma_ucm_cmd_hdr>(bytes);
  if (bytes.size() < sizeof header || header.cmd >= kDecoders.size()) return std::nullopt;
  if (header.cmd == RDMA_USER_CM_CMD_ACCEPT &&
      from_bytes<rdma_ucm_accept>(bytes.subspan(sizeof header)).conn_param.valid == 0) {
    return std::nullopt;
  }
  return kDecoders[header.cmd].verb;
}

}  // namespace sv::provider::cm
