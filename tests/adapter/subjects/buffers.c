// Mistakes with the buffers of outstanding WRs.
#include "subject.h"

static char* bytes_of(const struct end* end) { return end->buffer->addr; }

CASE(receive_written) {
  if (!wrongly) bytes_of(&pair.server)[3] = 7;
  post_recvs(&pair.server, 1);
  if (wrongly) bytes_of(&pair.server)[3] = 7;
  deliver();
}

CASE(receive_read) {
  post_recvs(&pair.server, 1);
  if (!wrongly) deliver();
  EXPECT(*(volatile char*)bytes_of(&pair.server) == 0);
  if (wrongly) deliver();
}

CASE(shared_receive_written) {
  struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_RC);
  shape.srq = MADE(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1}}));
  replace_client(MADE(ibv_create_qp(pd, &shape)));
  struct ibv_sge sge = whole(pair.client.buffer);
  struct ibv_recv_wr* bad;
  for (int round = 0; round < 2 * DEPTH; ++round) {
    ++bytes_of(&pair.client)[3];
    MUST(ibv_post_srq_recv(shape.srq, &(struct ibv_recv_wr){.sg_list = &sge, .num_sge = 1}, &bad));
    if (wrongly) ++bytes_of(&pair.client)[3];
    MUST(post_send(&pair.server, 0, IBV_SEND_SIGNALED));
    await_success(pair.server.cq);
    await_success(pair.client.cq);
  }
  struct ibv_qp_init_attr plain = qp_shape(IBV_QPT_RC);
  replace_client(MADE(ibv_create_qp(pd, &plain)));
  MUST(ibv_destroy_srq(shape.srq));
}

// A posted buffer changes in each of these, and no byte that matters is at risk.
CASE(receive_changed_by_others) {
  post_recvs(&pair.server, 1);
  bytes_of(&pair.server)[MESSAGE_BYTES - 1] = 1;
  transfer(IBV_WR_SEND, part_of(pair.client.buffer, 0, 8), NULL);
  await_success(pair.server.cq);

  // Just past a long message, as when an SGE overhangs the next buffer's descriptor.
  struct ibv_mr* region = MADE(ibv_reg_mr(pd, map_pages(2), 8192, WRITABLE));
  receive_into(part_of(region, 0, 4096));
  ((char*)region->addr)[4000] = 1;
  EXPECT(ibv_poll_cq(pair.server.cq, 1, &(struct ibv_wc){0}) == 0);
  transfer(IBV_WR_SEND, part_of(region, 4096, 4000), NULL);
  await_success(pair.server.cq);
  MUST(ibv_dereg_mr(region));

  post_recvs(&pair.server, 1);
  bytes_of(&pair.client)[0] = 2;
  transfer(IBV_WR_RDMA_WRITE, whole(pair.client.buffer), NULL);
  deliver();

  post_recvs(&pair.client, 1);
  bytes_of(&pair.client)[0] = 3;
  MUST(post_write(&pair.server, 0, 0, &pair.client));
  struct ibv_send_wr notice = {.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                               .send_flags = IBV_SEND_SIGNALED};
  struct ibv_send_wr* bad;
  MUST(ibv_post_send(pair.server.qp, &notice, &bad));
  await_success(pair.server.cq);
  await_success(pair.client.cq);
}

CASE(inline_request_in_receive) {
  struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_RC);
  shape.cap.max_inline_data = MESSAGE_BYTES;
  replace_client(MADE(ibv_create_qp(pd, &shape)));
  post_recvs(&pair.server, 1);
  post_recvs(&pair.client, 1);
  bytes_of(&pair.client)[0] = 1;
  MUST(post_send(&pair.client, 0, IBV_SEND_INLINE));
  await_success(pair.server.cq);
  MUST(post_send(&pair.server, 0, 0));
  await_success(pair.client.cq);
}

CASE(receives_overlap) {
  for (int count = 0; count < 2; ++count)
    receive_into(part_of(pair.server.buffer, count * (wrongly ? 7 : 8), 8));
  for (int count = 0; count < 2; ++count) {
    memset(bytes_of(&pair.client), count + 1, 8);
    transfer(IBV_WR_SEND, part_of(pair.client.buffer, 0, 8), NULL);
    await_success(pair.server.cq);
    EXPECT(*(volatile char*)bytes_of(&pair.server) == 1);
  }
}

// Often, since a device that acts late may act between the post and the write.
CASE(read_written) {
  for (int round = 0; round < 100; ++round) {
    post(IBV_WR_RDMA_READ, whole(pair.client.buffer), NULL, IBV_SEND_SIGNALED);
    if (!wrongly) await_success(pair.client.cq);
    bytes_of(&pair.client)[5] = 9;
    if (wrongly) await_success(pair.client.cq);
    bytes_of(&pair.client)[5] = 0;
  }
}

CASE(large_send_written) {
  struct ibv_mr* region = MADE(ibv_reg_mr(pd, map_pages(4), 8192, WRITABLE));
  const struct ibv_sge far = part_of(region, 4096, 4096);
  post(IBV_WR_RDMA_WRITE, part_of(region, 0, 4096), &far, IBV_SEND_SIGNALED);
  if (!wrongly) await_success(pair.client.cq);
  ((char*)region->addr)[3000] = 1;
  if (wrongly) await_success(pair.client.cq);
  MUST(ibv_dereg_mr(region));
}

// As rping's client does. Of an unsignaled SEND, the reply is all that the program will hear.
CASE(reply_taken_for_completion) {
  struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_RC);
  shape.send_cq = MADE(ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0));
  replace_client(MADE(ibv_create_qp(pd, &shape)));
  const struct end inbox = {.qp = pair.client.qp, .buffer = new_buffer(pd, WRITABLE)};
  post_recvs(&inbox, 1);
  post_recvs(&pair.server, 1);
  MUST(post_send(&pair.client, 0, wrongly ? IBV_SEND_SIGNALED : 0));
  await_success(pair.server.cq);
  MUST(post_send(&pair.server, 0, IBV_SEND_SIGNALED));
  await_success(pair.server.cq);
  await_success(pair.client.cq);
  bytes_of(&pair.client)[0] = 1;
  if (!wrongly) MUST(post_write(&inbox, 0, IBV_SEND_SIGNALED, &pair.server));
  await_success(shape.send_cq);
  struct ibv_qp_init_attr plain = qp_shape(IBV_QPT_RC);
  replace_client(MADE(ibv_create_qp(pd, &plain)));
  MUST(ibv_destroy_cq(shape.send_cq));
  free_buffer(inbox.buffer);
}

static void read_then_write(size_t near, size_t far, unsigned flags) {
  const struct ibv_sge target = part_of(pair.server.buffer, far, 8);
  post(IBV_WR_RDMA_READ, part_of(pair.client.buffer, 0, 8), NULL, 0);
  post(IBV_WR_RDMA_WRITE, part_of(pair.client.buffer, near, 8), &target, flags | IBV_SEND_SIGNALED);
  await_success(pair.client.cq);
}

CASE(write_over_read) {
  read_then_write(8, 7, wrongly ? 0 : IBV_SEND_FENCE);
  read_then_write(8, 8, 0);
}

CASE(result_sent) {
  read_then_write(7, 8, wrongly ? 0 : IBV_SEND_FENCE);
  transfer(IBV_WR_RDMA_READ, whole(pair.client.buffer), NULL);
  transfer(IBV_WR_RDMA_WRITE, whole(pair.client.buffer), NULL);
}

CASE(receive_deregistered) {
  struct ibv_mr* region = MADE(ibv_reg_mr(pd, map_pages(1), page, WRITABLE));
  receive_into(whole(region));
  if (!wrongly) deliver();
  MUST(ibv_dereg_mr(region));
}

// One receive in three is not posted again.
CASE(receives_lost) {
  struct ibv_mr* region = MADE(ibv_reg_mr(pd, map_pages(1), page, WRITABLE));
  int posted = 0;
  while (posted < DEPTH) receive_into(part_of(region, posted++ * MESSAGE_BYTES, MESSAGE_BYTES));
  for (int round = 0; round < DEPTH; ++round) {
    deliver();
    if (wrongly && round % 3 == 0) continue;
    receive_into(part_of(region, posted++ * MESSAGE_BYTES, MESSAGE_BYTES));
  }
  for (int left = posted - DEPTH; left > 0; --left) deliver();
  MUST(ibv_dereg_mr(region));
}
