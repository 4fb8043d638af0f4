// A plain verbs program, which is built in many ways. Two processes SEND, WRITE and READ both
// ways, and check every byte.
//
//   exchange listen SOCKET | exchange connect SOCKET
//                          EXCHANGE_CHANGE has words for what to change about the process
//   exchange fork          opens the device, then forks; the child is the peer
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) require((condition), #condition, __LINE__)

enum { kLength = 100000, kShortLength = 24 };
enum Area { kSource, kReceived, kReceivedShort, kWritten, kRead, kAreas };

struct Address {
  uint64_t memory;
  uint32_t rkey, qpn, lid, pattern;
};

struct Side {
  struct ibv_context* context;
  struct ibv_comp_channel* channel;
  struct ibv_pd* pd;
  struct ibv_cq* cq;
  struct ibv_qp* qp;
  struct ibv_mr* mr;
  unsigned char* memory;
};

static void require(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "exchange.c:%d: %s fails (errno: %s)\n", line, text, strerror(errno));
  exit(1);
}

static unsigned char byte_at(uint32_t pattern, size_t index) { return index % 251 + pattern; }
static size_t offset_of(enum Area area) { return (size_t)area * kLength; }

static void require_pattern(const struct Side* side, enum Area area, size_t length,
                            uint32_t pattern) {
  for (size_t index = 0; index < length; ++index) {
    REQUIRE(side->memory[offset_of(area) + index] == byte_at(pattern, index));
  }
}

static struct ibv_context* open_device(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  REQUIRE(devices != NULL && devices[0] != NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  REQUIRE(context != NULL);
  ibv_free_device_list(devices);
  struct ibv_device_attr_ex attr;
  REQUIRE(ibv_query_device_ex(context, NULL, &attr) == 0 && attr.orig_attr.max_qp > 0);
  return context;
}

static struct Side make_side(struct ibv_context* context, uint32_t pattern) {
  struct Side side = {.context = context, .memory = malloc(offset_of(kAreas))};
  REQUIRE(side.memory != NULL);
  memset(side.memory, 0, offset_of(kAreas));
  for (size_t index = 0; index < kLength; ++index) side.memory[index] = byte_at(pattern, index);
  side.channel = ibv_create_comp_channel(context);
  side.pd = ibv_alloc_pd(context);
  REQUIRE(side.channel != NULL && side.pd != NULL);
  side.cq = ibv_create_cq(context, 16, NULL, side.channel, 0);
  side.mr = ibv_reg_mr(side.pd, side.memory, offset_of(kAreas),
                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
  REQUIRE(side.cq != NULL && side.mr != NULL);
  struct ibv_qp_init_attr_ex attr = {
      .send_cq = side.cq,
      .recv_cq = side.cq,
      .cap = {.max_send_wr = 8, .max_recv_wr = 8, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = side.pd,
      .send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ};
  side.qp = ibv_create_qp_ex(context, &attr);
  REQUIRE(side.qp != NULL);
  return side;
}

static void free_side(const struct Side* side) {
  REQUIRE(ibv_destroy_qp(side->qp) == 0 && ibv_destroy_cq(side->cq) == 0);
  REQUIRE(ibv_dereg_mr(side->mr) == 0 && ibv_dealloc_pd(side->pd) == 0);
  REQUIRE(ibv_destroy_comp_channel(side->channel) == 0 && ibv_close_device(side->context) == 0);
  free(side->memory);
}

static void connect_qp(struct ibv_qp* qp, const struct Address* peer) {
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = peer->qpn,
                             .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                             .ah_attr = {.dlid = peer->lid, .port_num = 1},
                             .max_rd_atomic = 1,
                             .max_dest_rd_atomic = 1,
                             .min_rnr_timer = 12,
                             .port_num = 1,
                             .timeout = 20,
                             .retry_cnt = 7,
                             .rnr_retry = 7};
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  attr.qp_state = IBV_QPS_RTR;
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  attr.qp_state = IBV_QPS_RTS;
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                             IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void post_receive(const struct Side* side, enum Area area) {
  struct ibv_sge sge = {(uintptr_t)side->memory + offset_of(area), kLength, side->mr->lkey};
  struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* bad = NULL;
  REQUIRE(ibv_post_recv(side->qp, &wr, &bad) == 0);
}

static void post_sends(const struct Side* side, const struct Address* peer) {
  const uintptr_t memory = (uintptr_t)side->memory;
  struct ibv_qp_ex* qp = ibv_qp_to_qp_ex(side->qp);
  REQUIRE(qp != NULL);
  ibv_wr_start(qp);
  qp->wr_id = 0;
  qp->wr_flags = 0;
  ibv_wr_rdma_write(qp, peer->rkey, peer->memory + offset_of(kWritten));
  ibv_wr_set_sge(qp, side->mr->lkey, memory, kLength);
  ibv_wr_rdma_read(qp, peer->rkey, peer->memory);
  ibv_wr_set_sge(qp, side->mr->lkey, memory + offset_of(kRead), kLength);
  ibv_wr_send(qp);
  ibv_wr_set_sge(qp, side->mr->lkey, memory, kLength);
  ibv_wr_send(qp);
  ibv_wr_set_sge(qp, side->mr->lkey, memory, kShortLength);
  REQUIRE(ibv_wr_complete(qp) == 0);
}

static void await_completions(const struct Side* side, int count) {
  for (;;) {
    REQUIRE(ibv_req_notify_cq(side->cq, 0) == 0);
    for (struct ibv_wc wc; ibv_poll_cq(side->cq, 1, &wc) == 1; --count) {
      REQUIRE(wc.status == IBV_WC_SUCCESS);
    }
    if (count == 0) return;
    struct ibv_cq* cq = NULL;
    void* context = NULL;
    REQUIRE(ibv_get_cq_event(side->channel, &cq, &context) == 0 && cq == side->cq);
    ibv_ack_cq_events(cq, 1);
  }
}

static void swap(int link, void* bytes, ssize_t size) {
  REQUIRE(write(link, bytes, size) == size && recv(link, bytes, size, MSG_WAITALL) == size);
}

static void exchange(struct ibv_context* context, int link, uint32_t pattern) {
  const struct Side side = make_side(context, pattern);
  struct ibv_port_attr port;
  REQUIRE(ibv_query_port(context, 1, &port) == 0);
  struct Address peer = {(uintptr_t)side.memory, side.mr->rkey, side.qp->qp_num, port.lid, pattern};
  char token = 0;
  swap(link, &peer, sizeof peer);
  connect_qp(side.qp, &peer);
  post_receive(&side, kReceived);
  post_receive(&side, kReceivedShort);
  swap(link, &token, 1);
  post_sends(&side, &peer);
  await_completions(&side, 6);
  require_pattern(&side, kReceived, kLength, peer.pattern);
  require_pattern(&side, kReceivedShort, kShortLength, peer.pattern);
  require_pattern(&side, kWritten, kLength, peer.pattern);
  require_pattern(&side, kRead, kLength, peer.pattern);
  swap(link, &token, 1);
  free_side(&side);
  printf("side %u: every byte is right\n", pattern);
}

static int meet(const char* path, int listens) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  const int link = socket(AF_UNIX, SOCK_STREAM, 0);
  if (listens) {
    REQUIRE(bind(link, (struct sockaddr*)&address, sizeof address) == 0 && listen(link, 1) == 0);
    return accept(link, NULL, NULL);
  }
  while (connect(link, (struct sockaddr*)&address, sizeof address) != 0) usleep(5000);
  return link;
}

static int exchange_with_child(struct ibv_context* context) {
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  close(ends[child == 0]);
  exchange(child == 0 ? open_device() : context, ends[child != 0], child == 0 ? 2 : 1);
  int status = 0;
  return child != 0 && (waitpid(child, &status, 0) != child || status != 0);
}

__attribute__((visibility("default"))) int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "fork") == 0) return exchange_with_child(open_device());
  REQUIRE(argc == 3);
  const int listens = strcmp(argv[1], "listen") == 0;
  const int link = meet(argv[2], listens);
  const char* const asked = getenv("EXCHANGE_CHANGE");
  const char* const change = asked != NULL ? asked : "";
  if (strstr(change, "clearenv")) clearenv();
  if (strstr(change, "undumpable")) REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
  struct ibv_context* context = open_device();
  if (strstr(change, "chroot")) REQUIRE(chroot("/usr/include") == 0 && chdir("/") == 0);
  if (strstr(change, "setuid")) REQUIRE(setuid(listens ? 65533 : 65534) == 0);
  exchange(context, link, listens ? 1 : 2);
  return 0;
}
