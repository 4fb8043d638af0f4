// Traffic for the tests of reports.
//   opcodes          one WR of each kind that has a wire format of its own, then a refused one
//   flood N [KILL]   N WRITEs, a refused one, and N more on a new connection; then perhaps SIGKILL
//   stall            a SEND that finds no receive, for ever
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/verbs_kit.h"

enum { BULK_BYTES = 2500, DEPTH = 8 };

static void transfer(const struct link* link, enum ibv_wr_opcode opcode, struct ibv_sge sge,
                     const struct ibv_mr* target) {
  struct ibv_send_wr wr = {.sg_list = &sge,
                           .num_sge = 1,
                           .opcode = opcode,
                           .send_flags = IBV_SEND_SIGNALED,
                           .imm_data = htonl(0x01020304),
                           .wr.rdma = {(uintptr_t)target->addr, target->rkey}};
  if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    wr.wr.atomic.compare_add = 7;
    wr.wr.atomic.swap = 9;
    wr.wr.atomic.rkey = target->rkey;
  }
  struct ibv_send_wr* bad;
  MUST(ibv_post_send(link->client.qp, &wr, &bad));
  struct ibv_wc wc;
  while (!poll_any(link->client.cq, &wc)) continue;
}

static void write_to_read_only(struct ibv_pd* pd, const struct link* link) {
  transfer(link, IBV_WR_RDMA_WRITE, whole(link->client.buffer),
           new_buffer(pd, IBV_ACCESS_REMOTE_READ));
}

static void use_each_opcode(struct ibv_pd* pd, const struct link* link) {
  const int rights = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  struct ibv_qp_attr attr = {.qp_access_flags = rights};
  MUST(ibv_modify_qp(link->server.qp, &attr, IBV_QP_ACCESS_FLAGS));
  static uint64_t memory[2][BULK_BYTES / 8 + 1];
  struct ibv_mr* near = MADE(ibv_reg_mr(pd, memory[0], BULK_BYTES, IBV_ACCESS_LOCAL_WRITE));
  struct ibv_mr* far = MADE(ibv_reg_mr(pd, memory[1], BULK_BYTES, IBV_ACCESS_LOCAL_WRITE | rights));
  memcpy(near->addr, "hello", sizeof "hello");
  post_recvs(&link->server, 1);
  transfer(link, IBV_WR_SEND_WITH_IMM, (struct ibv_sge){(uintptr_t)near->addr, 5, near->lkey}, far);
  transfer(link, IBV_WR_RDMA_WRITE, whole(near), far);
  transfer(link, IBV_WR_RDMA_READ, whole(near), far);
  transfer(link, IBV_WR_ATOMIC_CMP_AND_SWP, (struct ibv_sge){(uintptr_t)near->addr, 8, near->lkey},
           far);
}

static void flood(const struct link* link, long writes) {
  for (long count = 1; count <= writes; ++count) {
    const bool signaled = count % 4 == 0 || count == writes;
    MUST(post_write(&link->client, count, signaled ? IBV_SEND_SIGNALED : 0, &link->server));
    if (signaled) await_success(link->client.cq);
  }
}

int main(int argc, char** argv) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = DEPTH, .recv_depth = DEPTH});
  if (argc == 2 && strcmp(argv[1], "opcodes") == 0) {
    use_each_opcode(pd, &link);
    write_to_read_only(pd, &link);
  } else if (argc >= 3 && strcmp(argv[1], "flood") == 0) {
    flood(&link, strtol(argv[2], NULL, 10));
    write_to_read_only(pd, &link);
    reconnect(&link);
    flood(&link, strtol(argv[2], NULL, 10));
    if (argc == 4) raise(SIGKILL);
  } else {
    post_recvs(&link.client, 3);
    MUST(post_send(&link.client, 1, IBV_SEND_SIGNALED));
    puts("posted");
    fflush(stdout);
    await_success(link.client.cq);
  }
}
