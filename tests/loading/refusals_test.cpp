// What Linux refuses before any driver is asked, and what the advertised limits cost. These run
// under the roce profile, where GID 0 is IPv6 and GID 1 is IPv4, but for the suite "gaps".
#include <doctest/doctest.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <string>
#include <thread>
#include <vector>

namespace sv::test {
namespace {

// Closing the device takes all that was made on it.
struct Opened {
  Opened() {
    ibv_device** const devices = ibv_get_device_list(nullptr);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    pd = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 4, nullptr, nullptr, 0);
  }
  ~Opened() { ibv_close_device(context); }

  ibv_qp* make_qp(ibv_qp_type type) const {
    ibv_qp_init_attr wanted{.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = type};
    return ibv_create_qp(pd, &wanted);
  }

  ibv_ah_attr path(uint8_t from, int to) const {
    ibv_ah_attr path{.grh = {.sgid_index = from, .hop_limit = 1}, .is_global = 1, .port_num = 1};
    REQUIRE(ibv_query_gid(context, 1, to, &path.grh.dgid) == 0);
    return path;
  }

  int connect(ibv_qp* qp, const ibv_qp* peer, const ibv_ah_attr& path) const {
    ibv_qp_attr wanted{.qp_state = IBV_QPS_INIT,
                       .path_mtu = IBV_MTU_1024,
                       .dest_qp_num = peer->qp_num,
                       .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                       .ah_attr = path,
                       .port_num = 1,
                       .timeout = 1};
    ibv_modify_qp(qp, &wanted,
                  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    wanted.qp_state = IBV_QPS_RTR;
    const int error =
        ibv_modify_qp(qp, &wanted,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    wanted.qp_state = IBV_QPS_RTS;
    return error != 0
               ? error
               : ibv_modify_qp(qp, &wanted,
                               IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
};

TEST_CASE_FIXTURE(Opened, "the two GIDs of a path are of one IP family") {
  for (const uint8_t from : {0, 1}) {
    for (const int to : {0, 1}) {
      ibv_ah_attr wanted = path(from, to);
      CHECK((ibv_create_ah(pd, &wanted) == nullptr ? errno : 0) == (from == to ? 0 : EINVAL));
      ibv_qp* const qp = make_qp(IBV_QPT_RC);
      CHECK(connect(qp, qp, wanted) == (from == to ? 0 : EINVAL));
    }
  }
}

TEST_CASE_FIXTURE(Opened, "a path needs a GID at each end") {
  const auto refusal = [&](ibv_ah_attr wanted) {
    ibv_qp* const qp = make_qp(IBV_QPT_RC);
    const int error = connect(qp, qp, wanted);
    CHECK((ibv_create_ah(pd, &wanted) == nullptr ? errno : 0) == error);
    return error;
  };
  CHECK(refusal(path(5, 0)) == ENODATA);
  CHECK(refusal(path(8, 0)) == EINVAL);
  ibv_ah_attr astray = path(1, 1);
  astray.grh.dgid.raw[15] ^= 0x80;
  CHECK(refusal(astray) == ETIMEDOUT);
}

TEST_CASE_FIXTURE(Opened, "RoCE v1 and v2 have an entry each, and do not reach each other" *
                              doctest::test_suite("gaps")) {
  std::array<ibv_gid_entry, 16> table{};
  REQUIRE(ibv_query_gid_table(context, table.data(), table.size(), 0) == 4);
  CHECK(table[2].gid_index == 4);
  CHECK(table[2].gid_type == IBV_GID_TYPE_ROCE_V1);
  CHECK(table[3].gid_type == IBV_GID_TYPE_ROCE_V2);
  CHECK(table[2].gid.global.interface_id == table[3].gid.global.interface_id);
  for (const uint8_t near : {4, 5}) {
    for (const uint8_t far : {4, 5}) {
      ibv_qp* const sender = make_qp(IBV_QPT_RC);
      ibv_qp* const target = make_qp(IBV_QPT_RC);
      REQUIRE(connect(sender, target, path(near, far)) == 0);
      REQUIRE(connect(target, sender, path(far, near)) == 0);
      ibv_send_wr write{.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
      ibv_send_wr* refused = nullptr;
      REQUIRE(ibv_post_send(sender, &write, &refused) == 0);
      ibv_wc completion{};
      while (ibv_poll_cq(cq, 1, &completion) == 0) std::this_thread::yield();
      CHECK(completion.status == (near == far ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR));
    }
  }
}

TEST_CASE_FIXTURE(Opened, "the attributes of an empty GID slot open, and cannot be read") {
  for (const std::string kind : {"types", "ndevs"}) {
    const std::string file = "/sys/class/infiniband/shadow0/ports/1/gid_attrs/" + kind + "/5";
    char letter = 0;
    const int descriptor = open(file.c_str(), O_RDONLY);
    CHECK(read(descriptor, &letter, 1) == -1);
    CHECK(errno == EINVAL);
    CHECK(close(descriptor) == 0);
    FILE* const stream = std::fopen(file.c_str(), "r");
    REQUIRE(stream != nullptr);
    CHECK(std::fgetc(stream) == EOF);
    CHECK(errno == EINVAL);
    std::fclose(stream);
  }
  std::array<ibv_gid_entry, 8> table{};
  CHECK(ibv_query_gid_table(context, table.data(), table.size(), 0) == 2);
  CHECK(ibv_query_gid_ex(context, 1, 5, table.data(), 0) == ENODATA);
}

TEST_CASE_FIXTURE(Opened, "a controlled Q_Key needs CAP_NET_RAW") {
  const auto set = [&](uint32_t qkey) {
    ibv_qp_attr wanted{.qp_state = IBV_QPS_INIT, .qkey = qkey, .port_num = 1};
    return ibv_modify_qp(make_qp(IBV_QPT_UD), &wanted,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  };
  // Capabilities belong to a thread.
  std::thread([&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, 2> sets{};
    syscall(SYS_capget, &header, sets.data());
    if ((sets[0].effective & CAP_TO_MASK(CAP_NET_RAW)) != 0) CHECK(set(0x80010000) == 0);
    sets[0].effective &= ~CAP_TO_MASK(CAP_NET_RAW);
    syscall(SYS_capset, &header, sets.data());
    CHECK(set(0x80010000) == EPERM);
    CHECK(set(0x7fffffff) == 0);
  }).join();
}

TEST_CASE_FIXTURE(Opened, "CQs of any size take little more of the fabric than they fill") {
  const auto fabric = [] {
    struct stat status {};
    const char* const folder = std::getenv("SHADOWVERBS_FABRIC_DIR");
    REQUIRE(stat((std::string(folder != nullptr ? folder : "") + "/fabric").c_str(), &status) == 0);
    return status;
  };
  for (const int entries : {256, 700, 1024}) {
    const struct stat before = fabric();
    std::vector<ibv_cq*> made(32);
    for (ibv_cq*& next : made) next = ibv_create_cq(context, entries, nullptr, nullptr, 0);
    const long filled = (fabric().st_blocks - before.st_blocks) * 512;
    CHECK(fabric().st_size - before.st_size < filled * 5 / 4);
  }
}

}  // namespace
}  // namespace sv::test
