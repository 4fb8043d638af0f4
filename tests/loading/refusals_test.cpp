// What Linux refuses before any driver is asked, and what the advertised limits cost. These run
// under the roce profile, where GID 0 is IPv6 and GID 1 is IPv4.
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
