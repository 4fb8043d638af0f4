#include "provider/cm/responses.h"

#include <endian.h>
#include <rdma/rdma_user_cm.h>

#include "provider/cm/bytes.h"
#include "provider/cm/path_record.h"
#include "provider/cm/socket_address.h"
#include "sim/fabric/addresses.h"

namespace sv::provider::cm {
namespace {

using sim::Fabric;
using sim::cm::Endpoint;
using sim::cm::Id;

constexpr uint32_t kNoDeviceIndex = UINT32_MAX;

template <class T>
Response response_of(const T& value) {
  const auto bytes = bytes_of(value);
  return {bytes.begin(), bytes.end()};
}

ib_uverbs_ah_attr address_vector(const hw::Path& path) {
  ib_uverbs_ah_attr vector{.grh = {.flow_label = path.flow_label,
                                   .sgid_index = path.source_gid_index,
                                   .hop_limit = path.hop_limit,
                                   .traffic_class = path.traffic_class},
                           .dlid = path.lid,
                           .sl = path.service_level,
                           .is_global = path.global,
                           .port_num = path.port};
  std::ranges::copy(path.gid.raw, vector.grh.dgid);
  return vector;
}

template <class Answer>
Answer describing_device(const Fabric& fabric, const Id& id) {
  Answer answer{};
  answer.ibdev_index = kNoDeviceIndex;
  if (!id.has_device) return answer;
  answer.ibdev_index = fabric.slot_of(id.route.local.port.device);
  answer.node_guid = htobe64(node_guid(fabric, id.route.local.port.device));
  answer.port_num = id.route.local.port.number;
  return answer;
}

Response encode_addresses(const Fabric& fabric, const Id& id, const Endpoint& source,
                          const Endpoint& destination) {
  auto answer = describing_device<rdma_ucm_query_addr_resp>(fabric, id);
  if (id.has_device) answer.pkey = htobe16(sim::kDefaultPkey);
  answer.src_size = write_address(source, room_of(answer.src_addr));
  answer.dst_size = write_address(destination, room_of(answer.dst_addr));
  return response_of(answer);
}

Endpoint with_gid(Endpoint endpoint, const ibv_gid& gid) {
  if (std::exchange(endpoint.family, sim::cm::Family::ib) != sim::cm::Family::ib) {
    std::ranges::copy(gid.raw, endpoint.address.begin());
  }
  return endpoint;
}

bool has_path(const Fabric& fabric, const Id& id) {
  return id.has_route && !fabric.device(id.route.local.port.device).is_iwarp();
}

Response encode_path(const Fabric& fabric, const Id& id) {
  struct {
    uint32_t count;
    uint32_t reserved;
    ibv_path_data path;
  } answer{};
  if (has_path(fabric, id))
    answer = {1, 0, {.flags = kPrimaryPath, .path = path_record(fabric, id)}};
  return response_of(answer);
}

Response encode_route(const Fabric& fabric, const Id& id) {
  auto answer = describing_device<rdma_ucm_query_route_resp>(fabric, id);
  write_address(id.claim.endpoint, room_of(answer.src_addr));
  write_address(id.destination, room_of(answer.dst_addr));
  const ibv_path_record record = path_record(fabric, id);
  ib_user_path_rec& path = answer.ib_route[0];
  if (has_path(fabric, id)) {
    answer.num_paths = 1;
    path = {.dlid = record.dlid,
            .slid = record.slid,
            .reversible = 1,
            .mtu = id.route.mtu,
            .hop_limit = path_of(fabric, id.route).hop_limit,
            .traffic_class = record.tclass,
            .numb_path = 1,
            .sl = id.route.service_level,
            .mtu_selector = kExactly,
            .rate_selector = kExactly,
            .rate = IBV_RATE_100_GBPS,
            .packet_life_time_selector = kExactly,
            .packet_life_time = id.route.packet_lifetime};
  }
  if (id.has_device) path.pkey = record.pkey;
  std::ranges::copy(record.sgid.raw, path.sgid);
  std::ranges::copy(record.dgid.raw, path.dgid);
  return response_of(answer);
}

}  // namespace

Response encode_number(uint32_t number) { return response_of(number); }

Response encode_event(const sim::cm::IdEvent& event) {
  const Id& id = *event.id;
  const sim::cm::Parameters& parameters = event.parameters;
  const bool has_subject =
      event.is_multicast() || event.type == sim::cm::EventType::connect_request;
  rdma_ucm_event_resp answer;
  std::memset(&answer, 0, sizeof answer);
  answer.uid = event.is_multicast() ? event.group_uid : id.uid;
  answer.id = has_subject ? event.subject : id.handle;
  answer.event = static_cast<uint32_t>(event.type);
  answer.status = static_cast<uint32_t>(event.status);
  answer.ece = {parameters.ece_vendor, parameters.ece_options};
  if (event.type > sim::cm::EventType::timewait_exit) {
    std::memcpy(&answer.param, &event.argument, sizeof event.argument);
  } else if (id.is_datagram()) {
    answer.param.ud = {.qp_num = parameters.qpn.value(),
                       .qkey = parameters.qkey,
                       .ah_attr = address_vector(event.path.value_or(hw::Path{})),
                       .private_data_len = parameters.private_size};
    std::copy_n(parameters.private_data.begin(), parameters.private_size,
                answer.param.ud.private_data);
  } else {
    answer.param.conn = {.qp_num = parameters.qpn.value(),
                         .private_data_len = parameters.private_size,
                         .srq = parameters.srq,
                         .responder_resources = parameters.responder_resources,
                         .initiator_depth = parameters.initiator_depth,
                         .flow_control = parameters.flow_control,
                         .retry_count = parameters.retry_count,
                         .rnr_retry_count = parameters.rnr_retry_count};
    std::copy_n(parameters.private_data.begin(), parameters.private_size,
                answer.param.conn.private_data);
  }
  return response_of(answer);
}

Response encode_qp_attributes(const sim::cm::QpAttributes& attributes) {
  const ibv_qp_attr& given = attributes.attributes;
  return response_of(ib_uverbs_qp_attr{.qp_attr_mask = static_cast<uint32_t>(attributes.mask),
                                       .qp_state = given.qp_state,
                                       .path_mtu = given.path_mtu,
                                       .qkey = given.qkey,
                                       .rq_psn = given.rq_psn,
                                       .sq_psn = given.sq_psn,
                                       .dest_qp_num = given.dest_qp_num,
                                       .qp_access_flags = given.qp_access_flags,
                                       .ah_attr = address_vector(attributes.path),
                                       .max_rd_atomic = given.max_rd_atomic,
                                       .max_dest_rd_atomic = given.max_dest_rd_atomic,
                                       .min_rnr_timer = given.min_rnr_timer,
                                       .port_num = given.port_num,
                                       .timeout = given.timeout,
                                       .retry_cnt = given.retry_cnt,
                                       .rnr_retry = given.rnr_retry});
}

Response encode_query(const Fabric& fabric, const Id& id, Query::Topic topic) {
  switch (topic) {
    case Query::Topic::addresses:
      return encode_addresses(fabric, id, id.claim.endpoint, id.destination);
    case Query::Topic::gids:
      return encode_addresses(fabric, id, with_gid(id.claim.endpoint, local_gid(fabric, id)),
                              with_gid(id.destination, remote_gid(fabric, id)));
    case Query::Topic::path:
      return encode_path(fabric, id);
    default:
      return encode_route(fabric, id);
  }
}

}  // namespace sv::provider::cm
