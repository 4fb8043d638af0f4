// `misuse ID` makes the mistake that has this finding. `misuse ID nearly` stops just short of it.
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/verbs_kit.h"

enum { DEPTH = 4 };

static struct ibv_pd* pd;
static struct link pair;
static bool wrongly;

static void exchange(void) {
  post_recvs(&pair.server, 1);
  MUST(post_send(&pair.client, 0, IBV_SEND_SIGNALED));
}

static void finish_exchange(void) {
  await_success(pair.client.cq);
  await_success(pair.server.cq);
}

static void await_event(void) {
  struct ibv_cq* woken;
  void* context;
  MUST(ibv_get_cq_event(pair.client.cq->channel, &woken, &context));
}

static void send_buffer_changed(void) {
  MUST(post_write(&pair.client, 0, 0, &pair.server));
  const struct end other = {.qp = pair.client.qp, .buffer = new_buffer(pd, 0)};
  MUST(post_write(&other, 1, IBV_SEND_SIGNALED, &pair.server));
  char* last_byte = (char*)pair.client.buffer->addr + MESSAGE_BYTES - 1;
  if (wrongly) ++*last_byte;
  await_success(pair.client.cq);
  ++*last_byte;
  free_buffer(other.buffer);
}

static void region_deregistered_in_flight(void) {
  const struct end source = {.qp = pair.client.qp, .buffer = new_buffer(pd, 0)};
  MUST(post_write(&source, 0, IBV_SEND_SIGNALED, &pair.server));
  if (wrongly) MUST(ibv_dereg_mr(source.buffer));
  await_success(pair.client.cq);
  if (!wrongly) free_buffer(source.buffer);
}

static void region_unmapped(void) {
  void* page = mmap(NULL, MESSAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const struct end source = {.qp = pair.client.qp,
                             .buffer = MADE(ibv_reg_mr(pd, page, MESSAGE_BYTES, 0))};
  if (wrongly) MUST(munmap(page, MESSAGE_BYTES));
  MUST(post_write(&source, 0, IBV_SEND_SIGNALED, &pair.server));
  await_success(pair.client.cq);
  MUST(munmap(page, MESSAGE_BYTES));
  MUST(ibv_dereg_mr(source.buffer));
}

static void send_queue_unsignaled(void) {
  for (int count = 1; count <= 2 * DEPTH; ++count) {
    const bool signaled = !wrongly && count % DEPTH == 0;
    MUST(post_write(&pair.client, count, signaled ? IBV_SEND_SIGNALED : 0, &pair.server));
    if (signaled) await_success(pair.client.cq);
  }
}

static void cq_too_small(void) {
  struct ibv_cq* cq = MADE(ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0));
  const struct link small = open_link(
      pd, (struct link_options){.send_depth = DEPTH, .recv_depth = 2 * DEPTH, .client_cq = cq});
  const int messages = wrongly ? DEPTH + 1 : DEPTH;
  post_recvs(&small.client, messages);
  for (int message = 0; message < messages; ++message) {
    MUST(post_send(&small.server, message, IBV_SEND_SIGNALED));
    await_success(small.server.cq);
    await_success(cq);
  }
  close_link(&small);
  MUST(ibv_destroy_cq(cq));
}

static void take_an_event(unsigned acknowledged) {
  MUST(ibv_req_notify_cq(pair.client.cq, 0));
  exchange();
  await_event();
  ibv_ack_cq_events(pair.client.cq, acknowledged);
  finish_exchange();
}

static void events_unacknowledged(void) { take_an_event(wrongly ? 0 : 1); }

static void events_overacknowledged(void) { take_an_event(wrongly ? 2 : 1); }

static void wait_unarmed(void) {
  take_an_event(1);
  if (!wrongly) MUST(ibv_req_notify_cq(pair.client.cq, 0));
  exchange();
  await_event();
  ibv_ack_cq_events(pair.client.cq, 1);
  finish_exchange();
}

static void wait_with_completions(void) {
  if (!wrongly) MUST(ibv_req_notify_cq(pair.client.cq, 0));
  exchange();
  if (wrongly) MUST(ibv_req_notify_cq(pair.client.cq, 0));
  await_event();
  ibv_ack_cq_events(pair.client.cq, 1);
  finish_exchange();
}

static struct ibv_qp_attr attributes_of(struct ibv_qp* qp) {
  struct ibv_qp_attr attr;
  struct ibv_qp_init_attr init;
  MUST(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
  return attr;
}

static void connect_again(struct ibv_qp* qp, struct ibv_qp_attr attr) {
  const int masks[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                       [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                       IBV_QP_MIN_RNR_TIMER,
                       [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
  for (attr.qp_state = IBV_QPS_RESET; attr.qp_state <= IBV_QPS_RTS; ++attr.qp_state) {
    MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
  }
}

static void rnr_without_retries(void) {
  struct ibv_qp_attr client = attributes_of(pair.client.qp);
  if (wrongly) client.rnr_retry = 0;
  connect_again(pair.client.qp, client);
  MUST(post_send(&pair.client, 0, IBV_SEND_SIGNALED));
  post_recvs(&pair.server, 1);
  finish_exchange();
}

static void disagree(void (*change)(struct ibv_qp_attr*)) {
  struct ibv_qp_attr server = attributes_of(pair.server.qp);
  struct ibv_qp_attr client = attributes_of(pair.client.qp);
  struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
  MUST(ibv_modify_qp(pair.client.qp, &reset, IBV_QP_STATE));
  if (!wrongly) change(&server);
  change(&client);
  connect_again(pair.server.qp, server);
  connect_again(pair.client.qp, client);

  struct ibv_sge sge = whole(pair.client.buffer);
  struct ibv_send_wr read = {
      .sg_list = &sge,
      .num_sge = 1,
      .opcode = IBV_WR_RDMA_READ,
      .send_flags = IBV_SEND_SIGNALED,
      .wr.rdma = {(uintptr_t)pair.server.buffer->addr, pair.server.buffer->rkey}};
  struct ibv_send_wr* bad;
  MUST(ibv_post_send(pair.client.qp, &read, &bad));
  await_success(pair.client.cq);
}

static void start_at_100(struct ibv_qp_attr* attr) { attr->sq_psn = attr->rq_psn = 100; }
static void halve_mtu(struct ibv_qp_attr* attr) { attr->path_mtu = IBV_MTU_512; }
static void read_deeper(struct ibv_qp_attr* attr) {
  attr->max_rd_atomic = attr->max_dest_rd_atomic = 4;
}

static void psn_mismatch(void) { disagree(start_at_100); }
static void mtu_mismatch(void) { disagree(halve_mtu); }
static void read_depth_mismatch(void) { disagree(read_deeper); }

static void qp_destroyed_busy(void) {
  exchange();
  if (!wrongly) finish_exchange();
}

static void objects_leaked(void) {
  if (wrongly) exit(0);
}

static void take_cm_event(struct rdma_event_channel* channel) {
  struct rdma_cm_event* event = NULL;
  MUST(rdma_get_cm_event(channel, &event));
  MUST(rdma_ack_cm_event(event));
}

static void race_hidden(void) {
  struct rdma_event_channel* channel = MADE(rdma_create_event_channel());
  struct sockaddr_in to = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct rdma_cm_id* id = NULL;
  MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
  MUST(rdma_bind_addr(id, (struct sockaddr*)&to));
  MUST(rdma_resolve_addr(id, NULL, (struct sockaddr*)&to, 1000));
  if (!wrongly) take_cm_event(channel);
  MUST(rdma_resolve_route(id, 1000));
  MUST(rdma_destroy_id(id));
  rdma_destroy_event_channel(channel);
}

static const struct {
  const char* id;
  void (*make)(void);
} mistakes[] = {
    {"send-buffer-changed", send_buffer_changed},
    {"region-deregistered-in-flight", region_deregistered_in_flight},
    {"region-unmapped", region_unmapped},
    {"send-queue-unsignaled", send_queue_unsignaled},
    {"cq-too-small", cq_too_small},
    {"events-unacknowledged", events_unacknowledged},
    {"events-overacknowledged", events_overacknowledged},
    {"wait-unarmed", wait_unarmed},
    {"wait-with-completions", wait_with_completions},
    {"rnr-without-retries", rnr_without_retries},
    {"psn-mismatch", psn_mismatch},
    {"mtu-mismatch", mtu_mismatch},
    {"read-depth-mismatch", read_depth_mismatch},
    {"qp-destroyed-busy", qp_destroyed_busy},
    {"objects-leaked", objects_leaked},
    {"race-hidden", race_hidden},
};

int main(int argc, char** argv) {
  for (size_t index = 0; argc > 1 && index < sizeof mistakes / sizeof *mistakes; ++index) {
    if (strcmp(argv[1], mistakes[index].id) != 0) continue;
    wrongly = argc == 2;
    pd = open_device();
    struct ibv_comp_channel* channel = MADE(ibv_create_comp_channel(pd->context));
    pair = open_link(
        pd, (struct link_options){.send_depth = DEPTH, .recv_depth = DEPTH, .channel = channel});
    mistakes[index].make();
    close_link(&pair);
    MUST(ibv_destroy_comp_channel(channel));
    close_device(pd);
    return 0;
  }
  give_up("usage: misuse ID [nearly]");
}
