#include "verbs_kit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PORT = 1, UNLIMITED = 7 };
enum { REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };

void give_up(const char* reason) {
  fprintf(stderr, "%s\n", reason);
  exit(1);
}

// Some verbs return the error number, and some leave it in errno.
void must(int result, const char* call) {
  if (result == 0) return;
  fprintf(stderr, "%s: ", call);
  give_up(strerror(result > 0 ? result : errno));
}

void* made(void* object, const char* call) {
  must(object == NULL ? -1 : 0, call);
  return object;
}

struct ibv_pd* open_device(void) {
  struct ibv_device** devices = MADE(ibv_get_device_list(NULL));
  if (devices[0] == NULL) give_up("there is no RDMA device");
  struct ibv_context* context = MADE(ibv_open_device(devices[0]));
  ibv_free_device_list(devices);
  return MADE(ibv_alloc_pd(context));
}

void close_device(struct ibv_pd* pd) {
  struct ibv_context* context = pd->context;
  MUST(ibv_dealloc_pd(pd));
  MUST(ibv_close_device(context));
}

struct ibv_mr* new_buffer(struct ibv_pd* pd, int access) {
  return MADE(ibv_reg_mr(pd, MADE(calloc(1, MESSAGE_BYTES)), MESSAGE_BYTES, access));
}

void free_buffer(struct ibv_mr* buffer) {
  void* memory = buffer->addr;
  MUST(ibv_dereg_mr(buffer));
  free(memory);
}

static struct end open_end(struct ibv_pd* pd, struct link_options options, struct ibv_cq* cq) {
  struct end end = {.cq = cq, .owns_cq = cq == NULL};
  if (end.owns_cq) {
    const int entries = options.send_depth + options.recv_depth;
    end.cq = MADE(ibv_create_cq(pd->context, entries, NULL, options.channel, 0));
  }
  struct ibv_qp_init_attr init = {.send_cq = end.cq,
                                  .recv_cq = end.cq,
                                  .cap = {.max_send_wr = options.send_depth,
                                          .max_recv_wr = options.recv_depth,
                                          .max_send_sge = options.send_sges ? options.send_sges : 1,
                                          .max_recv_sge = 1},
                                  .qp_type = IBV_QPT_RC};
  end.qp = MADE(ibv_create_qp(pd, &init));
  end.buffer = new_buffer(pd, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS);
  return end;
}

static void connect_qp(struct ibv_qp* qp, const struct ibv_qp* peer, uint8_t rnr_retry) {
  struct ibv_port_attr port;
  MUST(ibv_query_port(qp->context, PORT, &port));
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                             .port_num = PORT,
                             .qp_access_flags = REMOTE_ACCESS,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = peer->qp_num,
                             .ah_attr = {.grh.hop_limit = 1,
                                         .dlid = port.lid,
                                         .is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET,
                                         .port_num = PORT},
                             .max_rd_atomic = 1,
                             .max_dest_rd_atomic = 1,
                             .min_rnr_timer = 12,
                             .timeout = 12,
                             .retry_cnt = 3,
                             .rnr_retry = rnr_retry};
  MUST(ibv_query_gid(qp->context, PORT, 0, &attr.ah_attr.grh.dgid));
  MUST(ibv_modify_qp(qp, &attr,
                     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  attr.qp_state = IBV_QPS_RTR;
  MUST(ibv_modify_qp(qp, &attr,
                     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  attr.qp_state = IBV_QPS_RTS;
  MUST(ibv_modify_qp(qp, &attr,
                     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                         IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void connect_ends(const struct link* link, uint8_t rnr_retry) {
  connect_qp(link->client.qp, link->server.qp, rnr_retry);
  connect_qp(link->server.qp, link->client.qp, rnr_retry);
}

struct link open_link(struct ibv_pd* pd, struct link_options options) {
  struct link link;
  link.client = open_end(pd, options, options.client_cq);
  link.server = open_end(pd, options, NULL);
  connect_ends(&link, options.no_rnr_retries ? 0 : UNLIMITED);
  return link;
}

void reconnect(const struct link* link) {
  struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
  MUST(ibv_modify_qp(link->client.qp, &reset, IBV_QP_STATE));
  MUST(ibv_modify_qp(link->server.qp, &reset, IBV_QP_STATE));
  connect_ends(link, UNLIMITED);
}

static void close_end(const struct end* end) {
  MUST(ibv_destroy_qp(end->qp));
  if (end->owns_cq) MUST(ibv_destroy_cq(end->cq));
  free_buffer(end->buffer);
}

void close_link(const struct link* link) {
  close_end(&link->client);
  close_end(&link->server);
}

struct ibv_sge whole(const struct ibv_mr* buffer) {
  return (struct ibv_sge){(uintptr_t)buffer->addr, buffer->length, buffer->lkey};
}

int post_send(const struct end* end, uint64_t wr_id, unsigned flags) {
  struct ibv_sge sge = whole(end->buffer);
  struct ibv_send_wr wr = {
      .wr_id = wr_id, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags};
  struct ibv_send_wr* bad;
  return ibv_post_send(end->qp, &wr, &bad);
}

int post_write(const struct end* end, uint64_t wr_id, unsigned flags, const struct end* peer) {
  struct ibv_sge sge = whole(end->buffer);
  struct ibv_send_wr wr = {.wr_id = wr_id,
                           .sg_list = &sge,
                           .num_sge = 1,
                           .opcode = IBV_WR_RDMA_WRITE,
                           .send_flags = flags,
                           .wr.rdma = {(uintptr_t)peer->buffer->addr, peer->buffer->rkey}};
  struct ibv_send_wr* bad;
  return ibv_post_send(end->qp, &wr, &bad);
}

int post_recv(const struct end* end, uint64_t wr_id) {
  struct ibv_sge sge = whole(end->buffer);
  struct ibv_recv_wr wr = {.wr_id = wr_id, .sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* bad;
  return ibv_post_recv(end->qp, &wr, &bad);
}

void post_recvs(const struct end* end, int count) {
  for (int index = 0; index < count; ++index) MUST(post_recv(end, index));
}

bool poll_any(struct ibv_cq* cq, struct ibv_wc* wc) {
  const int polled = ibv_poll_cq(cq, 1, wc);
  if (polled < 0) give_up("ibv_poll_cq failed");
  return polled == 1;
}

bool poll_success(struct ibv_cq* cq, struct ibv_wc* wc) {
  if (!poll_any(cq, wc)) return false;
  if (wc->status != IBV_WC_SUCCESS) give_up(ibv_wc_status_str(wc->status));
  return true;
}

struct ibv_wc await_success(struct ibv_cq* cq) {
  struct ibv_wc wc;
  while (!poll_success(cq, &wc)) continue;
  return wc;
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
