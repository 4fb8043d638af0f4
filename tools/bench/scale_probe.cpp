// scale_probe poll|register QPS: the nanoseconds that an empty poll takes, or a registration and
// its undoing, with so many QPs on one CQ, every second one in ERR and drained.
#include <infiniband/verbs.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "stopwatch.h"

namespace {

template <class T>
T must(T result, const char* what) {
  if (result) return result;
  std::perror(what);
  std::exit(1);
}

void add_qp(ibv_pd* pd, ibv_cq* cq, bool fails) {
  ibv_qp_init_attr request{
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  ibv_qp* qp = must(ibv_create_qp(pd, &request), "ibv_create_qp");
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT, .port_num = 1};
  constexpr int kToInit = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  must(ibv_modify_qp(qp, &attributes, kToInit) == 0, "the move to INIT");
  ibv_recv_wr receive{};
  ibv_recv_wr* bad = nullptr;
  must(ibv_post_recv(qp, &receive, &bad) == 0, "ibv_post_recv");
  if (!fails) return;
  attributes.qp_state = IBV_QPS_ERR;
  must(ibv_modify_qp(qp, &attributes, IBV_QP_STATE) == 0, "the move to ERR");
  ibv_wc flush{};
  must(ibv_poll_cq(cq, 1, &flush) == 1, "polling the flush");
}

double time_poll(ibv_cq* cq) {
  ibv_wc completion{};
  int found = 0;
  const double time =
      sv::bench::nanoseconds_each(50'000'000, [&] { found |= ibv_poll_cq(cq, 1, &completion); });
  must(found == 0, "the CQ was not empty");
  return time;
}

double time_registration(ibv_pd* pd) {
  std::string buffer(4096, 0);
  return sv::bench::nanoseconds_each(100'000, [&] {
    ibv_mr* region = ibv_reg_mr(pd, buffer.data(), buffer.size(), IBV_ACCESS_LOCAL_WRITE);
    must(ibv_dereg_mr(must(region, "ibv_reg_mr")) == 0, "ibv_dereg_mr");
  });
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const int qps = std::stoi(arguments[2]);
  ibv_device** devices = must(ibv_get_device_list(nullptr), "ibv_get_device_list");
  ibv_context* context = must(ibv_open_device(must(devices[0], "no device")), "ibv_open_device");
  ibv_pd* pd = must(ibv_alloc_pd(context), "ibv_alloc_pd");
  ibv_cq* cq = must(ibv_create_cq(context, qps, nullptr, nullptr, 0), "ibv_create_cq");
  for (int index = 0; index < qps; ++index) add_qp(pd, cq, index % 2 == 1);
  std::printf("%f\n", std::string(arguments[1]) == "poll" ? time_poll(cq) : time_registration(pd));
}
