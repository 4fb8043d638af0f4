// Each case leans on a habit of the default device, and fails under the freedom of its name.
// `nearly` does not lean on it.
#include <fcntl.h>

#include "subject.h"

static int move_to_rtr(enum ibv_mtu mtu, uint8_t rate) {
  struct ibv_qp_attr attr;
  struct ibv_qp_init_attr shape;
  MUST(ibv_query_qp(pair.client.qp, &attr, IBV_QP_AV, &shape));
  attr.path_mtu = mtu;
  attr.ah_attr.static_rate = rate;
  attr.qp_state = IBV_QPS_RESET;
  MUST(ibv_modify_qp(pair.client.qp, &attr, IBV_QP_STATE));
  attr.qp_state = IBV_QPS_INIT;
  MUST(ibv_modify_qp(pair.client.qp, &attr,
                     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  attr.qp_state = IBV_QPS_RTR;
  return ibv_modify_qp(pair.client.qp, &attr,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

// On a port whose MTU is 1024.
CASE(refuse_large_path_mtu) { MUST(move_to_rtr(wrongly ? IBV_MTU_2048 : IBV_MTU_1024, 0)); }
CASE(refuse_unknown_rates) { MUST(move_to_rtr(IBV_MTU_1024, wrongly ? 1 : IBV_RATE_100_GBPS)); }

CASE(refuse_uc_on_srq) {
  struct ibv_qp_init_attr shape = qp_shape(wrongly ? IBV_QPT_UC : IBV_QPT_UD);
  shape.srq = MADE(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1}}));
  MUST(ibv_destroy_qp(MADE(ibv_create_qp(pd, &shape))));
  MUST(ibv_destroy_srq(shape.srq));
}

CASE(length_of_a_write) {
  post(wrongly ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, whole(pair.client.buffer), NULL,
       IBV_SEND_SIGNALED);
  EXPECT(await_success(pair.client.cq).byte_len == MESSAGE_BYTES);
}

CASE(absent_immediate) {
  post_recvs(&pair.server, 1);
  transfer(wrongly ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM, whole(pair.client.buffer), NULL);
  EXPECT(await_success(pair.server.cq).imm_data == 0);
}

// The QP sends to itself, with no GRH.
static struct ibv_wc datagram_into(struct ibv_mr* inbox) {
  struct ibv_qp* qp = open_datagram_qp();
  struct ibv_ah* handle = open_handle();
  post_recvs(&(struct end){.qp = qp, .buffer = inbox}, 1);
  post_datagram(qp, handle, part_of(pair.client.buffer, 0, 8), 0);
  const struct ibv_wc wc = await_success(pair.client.cq);
  MUST(ibv_destroy_qp(qp));
  MUST(ibv_destroy_ah(handle));
  return wc;
}

CASE(source_qp) {
  if (wrongly) post_recvs(&pair.server, 1);
  const struct ibv_wc wc = wrongly ? deliver() : datagram_into(pair.server.buffer);
  EXPECT(wc.src_qp == (wrongly ? pair.client.qp->qp_num : wc.qp_num));
}

// Twice, as the first small message to a region takes another way.
CASE(absent_grh) {
  char* const bytes = pair.server.buffer->addr;
  datagram_into(pair.server.buffer);
  memset(bytes, 0, MESSAGE_BYTES);
  datagram_into(pair.server.buffer);
  EXPECT(bytes[wrongly ? 39 : 40] == 0);
}

CASE(poison_receives) {
  post_recvs(&pair.server, 1);
  transfer(IBV_WR_SEND, part_of(pair.client.buffer, 0, 8), NULL);
  await_success(pair.server.cq);
  EXPECT(((char*)pair.server.buffer->addr)[wrongly ? 8 : 7] == 0);
}

CASE(reuse_qp_numbers) {
  struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_RC);
  struct ibv_qp* first = MADE(ibv_create_qp(pd, &shape));
  const uint32_t number = first->qp_num;
  if (wrongly) MUST(ibv_destroy_qp(first));
  struct ibv_qp* second = MADE(ibv_create_qp(pd, &shape));
  EXPECT(second->qp_num != number);
  MUST(ibv_destroy_qp(second));
  if (!wrongly) MUST(ibv_destroy_qp(first));
}

// A stale key must not become good for the same memory.
CASE(reuse_keys) {
  char* const memory = map_pages(2);
  struct ibv_mr* region = MADE(ibv_reg_mr(pd, memory, page, 0));
  const uint32_t key = region->rkey;
  MUST(ibv_dereg_mr(region));
  region = MADE(ibv_reg_mr(pd, wrongly ? memory + page : memory, page, 0));
  EXPECT(region->rkey != key);
  MUST(ibv_dereg_mr(region));
}

static bool take_event(void) {
  struct ibv_cq* cq;
  void* context;
  MUST(fcntl(pair.client.cq->channel->fd, F_SETFL, O_NONBLOCK));
  if (ibv_get_cq_event(pair.client.cq->channel, &cq, &context) != 0) return false;
  ibv_ack_cq_events(cq, 1);
  return true;
}

static void write_twice(void) {
  for (int count = 0; count < 2; ++count)
    MUST(post_write(&pair.client, 0, IBV_SEND_SIGNALED, &pair.server));
}

// One poll for each event is enough, if it comes after the arming.
CASE(short_polls) {
  struct ibv_wc wcs[4];
  for (int round = 0; round < 32; ++round) {
    write_twice();
    MUST(ibv_req_notify_cq(pair.client.cq, 0));
    for (int left = 2; (left -= ibv_poll_cq(pair.client.cq, 4, wcs)) > 0;) {
      EXPECT(!wrongly && take_event());
      MUST(ibv_req_notify_cq(pair.client.cq, 0));
    }
    while (take_event()) continue;
  }
}

// A lone completion has had its event.
CASE(empty_events) {
  MUST(ibv_req_notify_cq(pair.client.cq, 0));
  wrongly ? write_twice() : MUST(post_write(&pair.client, 0, IBV_SEND_SIGNALED, &pair.server));
  EXPECT(take_event());
  MUST(ibv_req_notify_cq(pair.client.cq, 0));
  for (struct ibv_wc wc; poll_success(pair.client.cq, &wc);) continue;
  EXPECT(!take_event());
}

CASE(busy_polls) {
  struct ibv_cq_init_attr_ex attr = {.cqe = 1,
                                     .wc_flags = wrongly
                                                     ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK
                                                     : IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
  struct ibv_cq_ex* cq = MADE(ibv_create_cq_ex(pd->context, &attr));
  const int first = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
  MUST(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == ENOENT ? 0 : EPROTO);
  EXPECT(first == ENOENT);
  MUST(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
}
