// Making and destroying objects: bad arguments, objects in use, and damaged handles.
#include <sys/mman.h>

#include <utility>

#include "conformance.h"

namespace sv::conformance {
namespace {

bool is_bad_handle_error(int error) { return error == EINVAL || error == ENOENT; }

// What `use` gives while the object carries another handle.
template <typename Object, typename Use>
int with_handle(Object* object, uint32_t handle, Use use) {
  const uint32_t real = std::exchange(object->handle, handle);
  const int error = use(object);
  REQUIRE(error != 0);  // else the object may be gone
  object->handle = real;
  return error;
}

// `destroy` must refuse a handle that never was and one that is no more, and then still work.
template <typename Make, typename Destroy>
void check_handles(Make make, Destroy destroy) {
  auto* object = own(make()).release();
  const uint32_t stale = own(make())->handle;
  CHECK(with_handle(object, 0xdeadbeef, destroy) == ENOENT);
  CHECK(with_handle(object, stale, destroy) == ENOENT);
  CHECK(destroy(object) == 0);
}

struct Objects : Endpoint {
  ibv_qp_init_attr qp_request() const {
    return {.send_cq = send_cq.get(),
            .recv_cq = recv_cq.get(),
            .cap = {1, 1, 1, 1, 0},
            .qp_type = IBV_QPT_RC};
  }
  ibv_qp* make_qp(ibv_pd* pd) const {
    ibv_qp_init_attr request = qp_request();
    return ibv_create_qp(pd, &request);
  }
  ibv_mr* make_mr(ibv_pd* pd) { return ibv_reg_mr(pd, buffer.data(), 64, IBV_ACCESS_LOCAL_WRITE); }
  ibv_ah* make_ah(ibv_pd* pd) const {
    ibv_ah_attr route = device.route();
    return ibv_create_ah(pd, &route);
  }
  static ibv_srq* make_srq(ibv_pd* pd) {
    ibv_srq_init_attr request{.attr = {.max_wr = 1, .max_sge = 1}};
    return ibv_create_srq(pd, &request);
  }
};

TEST_CASE_FIXTURE(Objects, "a PD in use is EBUSY, and free once its user has gone") {
  const auto check_held_by = [&](auto make) {
    ibv_pd* pd = device.new_pd().release();
    auto user = own(make(pd));
    REQUIRE(ibv_dealloc_pd(pd) == EBUSY);
    user.reset();
    CHECK(ibv_dealloc_pd(pd) == 0);
  };
  check_held_by([&](ibv_pd* pd) { return make_mr(pd); });
  check_held_by([&](ibv_pd* pd) { return make_qp(pd); });
  check_held_by([&](ibv_pd* pd) { return make_ah(pd); });
  if (device.limits().max_srq > 0) check_held_by(make_srq);
  if (device.has(IBV_DEVICE_MEM_WINDOW)) {
    check_held_by([](ibv_pd* pd) { return ibv_alloc_mw(pd, IBV_MW_TYPE_1); });
  }
}

TEST_CASE_FIXTURE(Pair, "a CQ or channel in use is EBUSY, and goes on working") {
  REQUIRE(ibv_destroy_cq(local.send_cq.get()) == EBUSY);
  REQUIRE(ibv_destroy_cq(local.recv_cq.get()) == EBUSY);
  REQUIRE(ibv_destroy_comp_channel(local.send_cq.channel()) == EBUSY);
  local.send_cq.arm();
  local.qp.post(write(1));
  CHECK(local.send_cq.fires());
  CHECK(local.send_cq.take(1) == ok(1));
}

TEST_CASE_FIXTURE(Objects, "destroying through a damaged or stale handle fails and harms nothing") {
  ibv_pd* pd = device.pd();
  check_handles([&] { return ibv_alloc_pd(device.context()); }, ibv_dealloc_pd);
  check_handles([&] { return make_mr(pd); }, ibv_dereg_mr);
  check_handles([&] { return make_ah(pd); }, ibv_destroy_ah);
  check_handles([&] { return make_qp(pd); }, ibv_destroy_qp);
  check_handles([&] { return ibv_create_cq(device.context(), 1, nullptr, nullptr, 0); },
                ibv_destroy_cq);
  if (device.limits().max_srq > 0) check_handles([&] { return make_srq(pd); }, ibv_destroy_srq);
  if (device.has(IBV_DEVICE_MEM_WINDOW)) {
    check_handles([&] { return ibv_alloc_mw(pd, IBV_MW_TYPE_1); }, ibv_dealloc_mw);
  }
}

TEST_CASE_FIXTURE(Objects, "a damaged handle cannot be built on, changed or queried") {
  const auto refuses = [](auto* object, auto use) {
    return is_bad_handle_error(with_handle(object, 0xdeadbeef, use));
  };
  CHECK(refuses(device.pd(), [&](ibv_pd* pd) { return refusal(make_mr(pd)); }));
  CHECK(refuses(device.pd(), [&](ibv_pd* pd) { return refusal(make_qp(pd)); }));
  CHECK(refuses(device.pd(), [&](ibv_pd* pd) { return refusal(make_ah(pd)); }));
  CHECK(refuses(send_cq.get(), [&](ibv_cq*) { return refusal(make_qp(device.pd())); }));
  CHECK(refuses(send_cq.get(), [](ibv_cq* cq) { return ibv_resize_cq(cq, 100); }));
  CHECK(refuses(qp.get(), [&](ibv_qp*) { return qp.modify({}, IBV_QP_STATE); }));
  CHECK(refuses(qp.get(), [](ibv_qp* damaged) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr init{};
    return ibv_query_qp(damaged, &attributes, IBV_QP_STATE, &init);
  }));
}

TEST_CASE_FIXTURE(Device, "a CQ needs a size and a vector in range") {
  const auto make = [&](int entries, int vector) {
    return refusal(ibv_create_cq(context(), entries, nullptr, nullptr, vector));
  };
  const int vectors = context()->num_comp_vectors;
  CHECK(make(1, vectors - 1) == 0);
  CHECK(make(1, vectors) == EINVAL);
  CHECK(make(1, -1) == EINVAL);
  CHECK(make(0, 0) == EINVAL);
  CHECK(make(-1, 0) == EINVAL);
  CHECK(make(limits().max_cqe + 1, 0) == EINVAL);
}

TEST_CASE_FIXTURE(Objects, "a QP needs both its CQs") {
  for (const bool lacks_send_cq : {true, false}) {
    ibv_qp_init_attr request = qp_request();
    (lacks_send_cq ? request.send_cq : request.recv_cq) = nullptr;
    CHECK(refusal(ibv_create_qp(device.pd(), &request)) == EINVAL);
  }
}

TEST_CASE_FIXTURE(Objects, "a QP needs a known type and sizes in range") {
  const auto spoiled = [&](auto spoil) {
    ibv_qp_init_attr request = qp_request();
    spoil(request);
    return refusal(ibv_create_qp(device.pd(), &request));
  };
  using Request = ibv_qp_init_attr;
  const ibv_device_attr& limits = device.limits();
  CHECK(spoiled([](Request& r) { r.cap = {}; }) == 0);

  CHECK(spoiled([&](Request& r) { r.cap.max_send_wr = limits.max_qp_wr + 1; }) == EINVAL);
  CHECK(spoiled([&](Request& r) { r.cap.max_recv_wr = limits.max_qp_wr + 1; }) == EINVAL);
  CHECK(spoiled([&](Request& r) { r.cap.max_send_sge = limits.max_sge + 1; }) == EINVAL);
  CHECK(spoiled([&](Request& r) { r.cap.max_recv_sge = limits.max_sge + 1; }) == EINVAL);
  CHECK(spoiled([](Request& r) { r.cap.max_inline_data = 1U << 30; }) == EINVAL);
  const int unknown_type = spoiled([](Request& r) { r.qp_type = static_cast<ibv_qp_type>(77); });
  CHECK((unknown_type == EINVAL || unknown_type == EOPNOTSUPP));
}

TEST_CASE_FIXTURE(Objects, "an address handle needs a port, a GID index and, on RoCE, a GRH") {
  const auto spoiled = [&](auto spoil) {
    ibv_ah_attr route = device.global_route();
    spoil(route);
    return refusal(ibv_create_ah(device.pd(), &route));
  };
  using Route = ibv_ah_attr;
  CHECK(spoiled([](Route& r) { r.port_num = 0; }) == EINVAL);
  CHECK(spoiled([&](Route& r) { r.port_num = device.limits().phys_port_cnt + 1; }) == EINVAL);
  CHECK(spoiled([](Route& r) { r.is_global = 0; }) == (device.is_roce() ? EINVAL : 0));
  if (const int length = device.port().gid_tbl_len; length < 256) {
    CHECK(spoiled([&](Route& r) { r.grh.sgid_index = length; }) != 0);
  }
}

TEST_CASE_FIXTURE(Objects, "remote write and atomic rights need local write") {
  const auto reg = [&](unsigned access) {
    return refusal(ibv_reg_mr(device.pd(), buffer.data(), 64, access));
  };
  CHECK(reg(IBV_ACCESS_REMOTE_WRITE) == EINVAL);
  CHECK(reg(IBV_ACCESS_REMOTE_ATOMIC) == EINVAL);
  CHECK(reg(1U << 19) == EINVAL);
  CHECK(reg(IBV_ACCESS_REMOTE_READ) == 0);
  CHECK(reg(kAllAccess | IBV_ACCESS_RELAXED_ORDERING) == 0);
}

TEST_CASE_FIXTURE(Pair, "what is not advertised is EOPNOTSUPP") {
  ibv_context* const context = local.device.context();
  const ibv_device_attr_ex has = local.device.extended();
  if (has.max_wq_type_rq == 0) {
    ibv_wq_init_attr request{.wq_type = IBV_WQT_RQ,
                             .max_wr = 1,
                             .max_sge = 1,
                             .pd = local.device.pd(),
                             .cq = local.recv_cq.get()};
    CHECK(ibv_create_wq(context, &request) == nullptr);
    CHECK(errno == EOPNOTSUPP);
  }
  if (has.tm_caps.max_num_tags == 0) {
    ibv_srq_init_attr_ex request{.attr = {.max_wr = 64, .max_sge = 1},
                                 .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                              IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
                                 .srq_type = IBV_SRQT_TM,
                                 .pd = local.device.pd(),
                                 .cq = local.recv_cq.get(),
                                 .tm_cap = {.max_num_tags = 1, .max_ops = 1}};
    CHECK(refusal(ibv_create_srq_ex(context, &request)) == EOPNOTSUPP);
  }
  if (has.packet_pacing_caps.supported_qpts == 0) {
    ibv_qp_rate_limit_attr limit{.rate_limit = 1000};
    CHECK(ibv_modify_qp_rate_limit(local.qp.get(), &limit) == EOPNOTSUPP);
  }
}

TEST_CASE_FIXTURE(Device, "memory that is unmapped, or read-only for a writer, is EFAULT") {
  constexpr size_t kPart = 1 << 16;
  auto* memory = static_cast<char*>(
      mmap(nullptr, 4 * kPart, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(memory != MAP_FAILED);
  mprotect(memory, kPart, PROT_READ);
  munmap(memory + 2 * kPart, kPart);
  const auto reg = [&](size_t offset, size_t length, unsigned access) {
    return refusal(ibv_reg_mr(pd(), memory + offset, length, access));
  };
  CHECK(reg(2 * kPart - 1, 2, 0) == EFAULT);
  CHECK(reg(kPart, 3 * kPart, 0) == EFAULT);
  CHECK(reg(kPart - 1, 2, IBV_ACCESS_LOCAL_WRITE) == EFAULT);
  CHECK(reg(0, 2 * kPart, IBV_ACCESS_REMOTE_READ) == 0);
  CHECK(reg(kPart, kPart, kAllAccess) == 0);
  CHECK(reg(kPart, SIZE_MAX - 8, 0) == EINVAL);
  mprotect(memory + 3 * kPart, kPart, PROT_NONE);
  CHECK(reg(3 * kPart, 1, 0) == EFAULT);
  munmap(memory, 2 * kPart);
  munmap(memory + 3 * kPart, kPart);
}

}  // namespace
}  // namespace sv::conformance
