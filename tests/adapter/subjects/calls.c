// Mistakes in how the verbs are called.
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "subject.h"

static struct ibv_qp* extended_qp(struct ibv_pd* domain) {
  struct ibv_qp_init_attr_ex shape = {
      .send_cq = pair.client.cq,
      .recv_cq = pair.client.cq,
      .cap = {DEPTH, DEPTH, 1, 1},
      .qp_type = IBV_QPT_RC,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = domain,
      .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE};
  return MADE(ibv_create_qp_ex(pd->context, &shape));
}

static struct ibv_qp_ex* builder(void) {
  replace_client(extended_qp(pd));
  struct ibv_qp_ex* qp = ibv_qp_to_qp_ex(pair.client.qp);
  qp->wr_flags = IBV_SEND_SIGNALED;
  return qp;
}

static void build(struct ibv_qp_ex* qp, bool reads, int setters) {
  const struct ibv_sge far = whole(pair.server.buffer);
  const struct ibv_sge near = whole(pair.client.buffer);
  (reads ? ibv_wr_rdma_read : ibv_wr_rdma_write)(qp, far.lkey, far.addr);
  while (setters-- > 0) ibv_wr_set_sge(qp, near.lkey, near.addr, near.length);
}

static void build_one(bool reads, int setters) {
  struct ibv_qp_ex* qp = builder();
  ibv_wr_start(qp);
  build(qp, reads, setters);
  MUST(ibv_wr_complete(qp));
  await_success(pair.client.cq);
}

CASE(operation_not_named) { build_one(wrongly, 1); }
CASE(no_setter) { build_one(false, wrongly ? 0 : 1); }
CASE(two_setters) { build_one(false, wrongly ? 2 : 1); }

CASE(built_outside) {
  struct ibv_qp_ex* qp = builder();
  if (!wrongly) ibv_wr_start(qp);
  build(qp, false, 1);
  ibv_wr_abort(qp);
}

CASE(posted_inside) {
  struct ibv_qp_ex* qp = builder();
  ibv_wr_start(qp);
  if (!wrongly) ibv_wr_abort(qp);
  transfer(IBV_WR_RDMA_WRITE, whole(pair.client.buffer), NULL);
  if (wrongly) ibv_wr_abort(qp);
}

// It holds one completion.
static struct ibv_cq_ex* extended_cq(uint64_t fields, uint32_t flags) {
  struct ibv_cq_init_attr_ex attr = {
      .cqe = DEPTH, .wc_flags = fields, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = flags};
  struct ibv_cq_ex* cq = MADE(ibv_create_cq_ex(pd->context, &attr));
  struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_RC);
  shape.send_cq = ibv_cq_ex_to_cq(cq);
  replace_client(MADE(ibv_create_qp(pd, &shape)));
  post(IBV_WR_RDMA_WRITE, whole(pair.client.buffer), NULL, IBV_SEND_SIGNALED);
  return cq;
}

static int start(struct ibv_cq_ex* cq) { return ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}); }

static void await_start(struct ibv_cq_ex* cq) {
  while (start(cq) != 0) continue;
}

static void close_cq(struct ibv_cq_ex* cq) {
  replace_client(extended_qp(pd));
  MUST(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
}

CASE(ended_though_empty) {
  struct ibv_cq_ex* cq = extended_cq(0, 0);
  await_start(cq);
  EXPECT(ibv_next_poll(cq) == ENOENT);
  ibv_end_poll(cq);
  EXPECT(start(cq) == ENOENT);
  if (wrongly) ibv_end_poll(cq);
  close_cq(cq);
}

CASE(read_after_end) {
  struct ibv_cq_ex* cq = extended_cq(0, 0);
  await_start(cq);
  if (wrongly) ibv_end_poll(cq);
  ibv_wc_read_opcode(cq);
  if (!wrongly) ibv_end_poll(cq);
  close_cq(cq);
}

CASE(field_not_named) {
  struct ibv_cq_ex* cq = extended_cq(wrongly ? IBV_WC_EX_WITH_BYTE_LEN : IBV_WC_EX_WITH_QP_NUM, 0);
  await_start(cq);
  EXPECT(ibv_wc_read_qp_num(cq) == pair.client.qp->qp_num);
  ibv_end_poll(cq);
  close_cq(cq);
}

static void in_another_thread(void* (*work)(void*), void* argument) {
  pthread_t thread;
  MUST(pthread_create(&thread, NULL, work, argument));
  MUST(pthread_join(thread, NULL));
}

static void* poll_once(void* cq) {
  struct ibv_wc wc;
  poll_any(cq, &wc);
  return NULL;
}

CASE(two_pollers) {
  struct ibv_cq_ex* cq = extended_cq(0, IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
  await_start(cq);
  if (!wrongly) ibv_end_poll(cq);
  in_another_thread(poll_once, ibv_cq_ex_to_cq(cq));
  if (wrongly) ibv_end_poll(cq);
  close_cq(cq);
}

static void* start_and_abort(void* qp) {
  ibv_wr_start(ibv_qp_to_qp_ex(qp));
  ibv_wr_abort(ibv_qp_to_qp_ex(qp));
  return NULL;
}

CASE(two_senders) {
  struct ibv_td* thread_domain = MADE(ibv_alloc_td(pd->context, &(struct ibv_td_init_attr){0}));
  struct ibv_parent_domain_init_attr attr = {.pd = pd, .td = thread_domain};
  struct ibv_pd* parent = MADE(ibv_alloc_parent_domain(pd->context, &attr));
  struct ibv_qp* first = extended_qp(parent);
  struct ibv_qp* second = extended_qp(wrongly ? parent : pd);
  ibv_wr_start(ibv_qp_to_qp_ex(first));
  in_another_thread(start_and_abort, second);
  ibv_wr_abort(ibv_qp_to_qp_ex(first));
  MUST(ibv_destroy_qp(first));
  MUST(ibv_destroy_qp(second));
  MUST(ibv_dealloc_pd(parent));
  MUST(ibv_dealloc_td(thread_domain));
}

static void send_datagram(size_t length, unsigned flags, bool keeps_handle) {
  struct ibv_qp* qp = open_datagram_qp();
  struct ibv_ah* handle = open_handle();
  struct ibv_mr* region = MADE(ibv_reg_mr(pd, map_pages(2), 2 * page, 0));
  post_datagram(qp, handle, part_of(region, 0, length), flags | IBV_SEND_SIGNALED);
  if (!keeps_handle) MUST(ibv_destroy_ah(handle));
  for (struct ibv_wc wc; !poll_any(pair.client.cq, &wc);) continue;
  if (keeps_handle) MUST(ibv_destroy_ah(handle));
  MUST(ibv_destroy_qp(qp));
  MUST(ibv_dereg_mr(region));
}

CASE(handle_destroyed) { send_datagram(1, 0, !wrongly); }
CASE(datagram_too_long) { send_datagram(wrongly ? 4097 : 4096, 0, true); }
CASE(datagram_fenced) { send_datagram(1, wrongly ? IBV_SEND_FENCE : IBV_SEND_SOLICITED, true); }

CASE(write_solicited) {
  post(IBV_WR_RDMA_WRITE, whole(pair.client.buffer), NULL,
       IBV_SEND_SIGNALED | (wrongly ? IBV_SEND_SOLICITED : IBV_SEND_FENCE));
  await_success(pair.client.cq);
}

CASE(much_locked) {
  const size_t length = (wrongly ? 4096 : 3072) << 10;
  char* const memory = map_pages(length / page);
  struct ibv_mr* first = MADE(ibv_reg_mr(pd, memory, length, 0));
  MUST(ibv_dereg_mr(MADE(ibv_reg_mr(pd, memory, length, 0))));
  MUST(ibv_dereg_mr(MADE(ibv_reg_mr(pd, memory, length, 0))));
  MUST(ibv_dereg_mr(first));
}

// Only a finding ends the sleep of the wrong cases. That of the others outlasts the check's
// patience.
static int alarm_clock(void) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  const struct itimerspec when = {.it_value = {wrongly ? 100 : 1, 400000000}};
  MUST(timerfd_settime(timer, 0, &when, NULL));
  return timer;
}

CASE(poll_unarmed) {
  struct pollfd descriptors[] = {{pair.client.cq->channel->fd, POLLIN}, {alarm_clock(), POLLIN}};
  EXPECT(poll(descriptors, wrongly ? 1 : 2, -1) == 1);
}

CASE(epoll_with_completions) {
  const int epoll = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.client.cq->channel->fd, &event));
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, alarm_clock(), &event));
  post(IBV_WR_RDMA_WRITE, whole(pair.client.buffer), NULL, IBV_SEND_SIGNALED);
  MUST(ibv_req_notify_cq(pair.client.cq, 0));
  if (!wrongly) await_success(pair.client.cq);
  EXPECT(epoll_wait(epoll, &event, 1, -1) == 1);
}
