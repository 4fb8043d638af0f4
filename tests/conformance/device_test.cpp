// What a device says of itself, through verbs and through sysfs.
#include <endian.h>

#include <cstring>
#include <fstream>
#include <string>

#include "conformance.h"

namespace sv::conformance {
namespace {

// The first line of a file of the port, by the literal path that programs use.
std::string port_file(const Device& device, const std::string& name) {
  std::ifstream file(std::string("/sys/class/infiniband/") +
                     ibv_get_device_name(device.context()->device) + "/ports/1/" + name);
  std::string line;
  std::getline(file, line);
  return line;
}

uint64_t counter(const Device& device, const std::string& name) {
  return std::stoull(port_file(device, name));
}

TEST_CASE_FIXTURE(Device, "the plain and the extended query agree") {
  ibv_device_attr plain{};
  REQUIRE(ibv_query_device(context(), &plain) == 0);
  CHECK(plain.node_guid != 0);
  CHECK(plain.node_guid == ibv_get_device_guid(context()->device));
  CHECK(plain.node_guid == limits().node_guid);
  CHECK(plain.max_qp == limits().max_qp);
  CHECK(plain.max_cqe == limits().max_cqe);
  CHECK(plain.device_cap_flags == limits().device_cap_flags);
  CHECK(plain.phys_port_cnt >= 1);
  CHECK(context()->num_comp_vectors >= 1);

  const ibv_query_device_ex_input unknown{.comp_mask = 1};
  ibv_device_attr_ex unused{};
  CHECK(ibv_query_device_ex(context(), &unknown, &unused) == EINVAL);
}

TEST_CASE_FIXTURE(Device, "the port is active and has an address") {
  const ibv_port_attr attributes = port();
  CHECK(attributes.state == IBV_PORT_ACTIVE);
  CHECK(attributes.active_mtu >= IBV_MTU_256);
  CHECK(attributes.active_mtu <= attributes.max_mtu);
  CHECK(attributes.gid_tbl_len >= 1);
  CHECK(attributes.pkey_tbl_len >= 1);
  CHECK(is_roce() == (attributes.lid == 0));
  CHECK(attributes.lid < 0xc000);
}

TEST_CASE_FIXTURE(Device, "a port that does not exist is EINVAL") {
  ibv_port_attr attributes{};
  CHECK(ibv_query_port(context(), 0, &attributes) == EINVAL);
  CHECK(ibv_query_port(context(), limits().phys_port_cnt + 1, &attributes) == EINVAL);
}

TEST_CASE_FIXTURE(Device, "the three ways to read a GID agree, and end with the table") {
  const int length = port().gid_tbl_len;
  std::vector<ibv_gid_entry> table(length * limits().phys_port_cnt);
  const ssize_t count = ibv_query_gid_table(context(), table.data(), table.size(), 0);
  REQUIRE(count >= 1);
  table.resize(count);
  ibv_gid gid{};
  ibv_gid_entry single{};
  for (const ibv_gid_entry& entry : table) {
    CHECK(ibv_query_gid(context(), entry.port_num, static_cast<int>(entry.gid_index), &gid) == 0);
    CHECK(std::memcmp(gid.raw, entry.gid.raw, sizeof gid) == 0);
    CHECK(ibv_query_gid_ex(context(), entry.port_num, entry.gid_index, &single, 0) == 0);
    CHECK(std::memcmp(&single, &entry, sizeof entry) == 0);
    CHECK((entry.gid_type != IBV_GID_TYPE_IB) == is_roce());
  }
  CHECK(ibv_query_gid_table(context(), table.data(), count - 1, 0) == -EINVAL);
  CHECK(ibv_query_gid(context(), kPort, length, &gid) == -1);
  CHECK(ibv_query_gid_ex(context(), kPort, length, &single, 0) == EINVAL);
}

TEST_CASE_FIXTURE(Device, "the default P_Key comes first") {
  __be16 pkey = 0;
  REQUIRE(ibv_query_pkey(context(), kPort, 0, &pkey) == 0);
  CHECK(be16toh(pkey) == 0xffff);
  CHECK(ibv_get_pkey_index(context(), kPort, pkey) == 0);
  CHECK(ibv_query_pkey(context(), kPort, port().pkey_tbl_len, &pkey) == -1);
}

TEST_CASE_FIXTURE(Device, "sysfs agrees with ibv_query_port") {
  CHECK(port_file(*this, "state") == "4: ACTIVE");
  CHECK(port_file(*this, "phys_state") == "5: LinkUp");
  CHECK(port_file(*this, "link_layer") == (is_roce() ? "Ethernet" : "InfiniBand"));
  CHECK(std::stoul(port_file(*this, "lid"), nullptr, 16) == port().lid);
}

TEST_CASE_FIXTURE(Pair, "the port's counters follow its traffic") {
  NEEDS(!port_file(local.device, "counters/port_xmit_data").empty(), "port counters");
  const auto count = [&](const char* name) {
    return counter(local.device, std::string("counters/") + name);
  };
  const uint64_t sent_words = count("port_xmit_data");
  const uint64_t received_words = count("port_rcv_data");
  const uint64_t sent_packets = count("port_xmit_packets");
  local.qp.post(Wr::write(1, local.buffer.sge(0, 8192), remote.buffer.remote()));
  CHECK(local.send_cq.take(1) == ok(1));
  CHECK(count("port_xmit_data") - sent_words >= 8192 / 4);
  CHECK(count("port_xmit_data") - sent_words < 8192);
  CHECK(count("port_rcv_data") - received_words >= 8192 / 4);
  CHECK(count("port_xmit_packets") - sent_packets >= 8);
}

TEST_CASE("the hardware counters show RNR NAKs, one for the try and one for each retry") {
  const Pair p({.path = {.rnr_retry = 3, .rnr_timer = 1}});
  const Device& device = p.local.device;
  NEEDS(!port_file(device, "hw_counters/out_of_buffer").empty(), "the counter out_of_buffer");
  const uint64_t refused = counter(device, "hw_counters/out_of_buffer");
  const uint64_t naks = counter(device, "hw_counters/rnr_nak_retry_err");
  p.local.qp.post(p.send(1));
  CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_RNR_RETRY_EXC_ERR));
  CHECK(counter(device, "hw_counters/out_of_buffer") - refused == 4);
  CHECK(counter(device, "hw_counters/rnr_nak_retry_err") > naks);
}

TEST_CASE("the hardware counters show timeouts and sequence errors") {
  const Pair p({.connected = false});
  const Device& device = p.local.device;
  NEEDS(!port_file(device, "hw_counters/packet_seq_err").empty(), "the counter packet_seq_err");
  const uint64_t sequence_errors = counter(device, "hw_counters/packet_seq_err");
  p.local.qp.connect(p.remote.qp.number(), {.psn = 500, .timeout = 10, .retry = 1});
  p.remote.qp.connect(p.local.qp.number(), {.psn = 400});
  p.local.qp.post(p.write(1));
  CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_RETRY_EXC_ERR));
  CHECK(counter(device, "hw_counters/packet_seq_err") > sequence_errors);

  const uint64_t timeouts = counter(device, "hw_counters/local_ack_timeout_err");
  p.reconnect(kImpatient);
  p.remote.qp.move_to(IBV_QPS_ERR);
  p.local.qp.post(p.write(2));
  CHECK(p.local.send_cq.take(1) == failed(2, IBV_WC_RETRY_EXC_ERR));
  CHECK(counter(device, "hw_counters/local_ack_timeout_err") > timeouts);
}

TEST_CASE_FIXTURE(Pair, "verbs that succeed leave errno alone") {
  constexpr int kMark = EDOM;
  const auto keeps_errno = [](auto action) {
    errno = kMark;
    action();
    return errno == kMark;
  };
  CHECK(keeps_errno([&] { local.device.port(); }));
  CHECK(keeps_errno([&] { local.device.new_pd(); }));
  CHECK(keeps_errno([&] { Buffer(local.device.pd(), 64); }));
  CHECK(keeps_errno([&] { Cq(local.device, 4); }));
  CHECK(keeps_errno([&] { Qp(local.device, local.send_cq.get(), local.recv_cq.get()); }));
  CHECK(keeps_errno([&] { reconnect(); }));
  CHECK(keeps_errno([&] { local.qp.query(); }));
  CHECK(keeps_errno([&] { remote.receive_slots(1); }));
  CHECK(keeps_errno([&] { remote.recv_cq.arm(); }));
  CHECK(keeps_errno([&] {
    local.qp.post({send(1), write(2), Wr::read(3, local.buffer.whole(), {})});
  }));
  CHECK(keeps_errno([&] { remote.recv_cq.fires(); }));
  CHECK(keeps_errno([&] { remote.recv_cq.collect(1); }));
  CHECK(keeps_errno([&] { local.send_cq.collect(3); }));
  CHECK(keeps_errno([&] { local.qp.destroy(); }));
}

}  // namespace
}  // namespace sv::conformance
