// all_to_all FILE RANK RANKS: each NIC connects to the same NIC of every other rank, and writes to
// it. The ranks meet in FILE. Rank 0 prints the memory that they all hold at the end.
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/verbs_kit.h"

enum { MOST_RANKS = 128, MOST_NICS = 16, ACCESS = IBV_ACCESS_REMOTE_WRITE };

struct card {
  uint16_t lid;
  uint32_t rkey;
  uint64_t inbox;
  uint32_t qp_num[MOST_RANKS];
};

struct board {
  atomic_int arrivals;
  atomic_long kibibytes;
  struct card cards[MOST_RANKS][MOST_NICS];
};

struct nic {
  struct ibv_cq* cq;
  struct ibv_qp* qps[MOST_RANKS];
  int inbox[MOST_RANKS];
};

static struct board* board;
static struct nic nics[MOST_NICS];
static int rank, ranks;

static void meet(void) {
  static int meetings;
  ++meetings;
  ++board->arrivals;
  while (board->arrivals < meetings * ranks) usleep(10000);
}

static void open_nic(struct ibv_device* device, struct nic* nic, struct card* card) {
  struct ibv_context* context = MADE(ibv_open_device(device));
  struct ibv_pd* pd = MADE(ibv_alloc_pd(context));
  struct ibv_mr* mr =
      MADE(ibv_reg_mr(pd, nic->inbox, sizeof nic->inbox, ACCESS | IBV_ACCESS_LOCAL_WRITE));
  struct ibv_port_attr port;
  MUST(ibv_query_port(context, 1, &port));
  *card = (struct card){.lid = port.lid, .rkey = mr->rkey, .inbox = (uintptr_t)nic->inbox};
  nic->cq = MADE(ibv_create_cq(context, ranks, NULL, NULL, 0));
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == rank) continue;
    struct ibv_qp_init_attr init = {
        .send_cq = nic->cq,
        .recv_cq = nic->cq,
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
        .cap = {.max_send_wr = 1, .max_send_sge = 1, .max_inline_data = sizeof(int)}};
    nic->qps[peer] = MADE(ibv_create_qp(pd, &init));
    card->qp_num[peer] = nic->qps[peer]->qp_num;
  }
}

static void connect_to(struct ibv_qp* qp, const struct card* card) {
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                             .port_num = 1,
                             .qp_access_flags = ACCESS,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = card->qp_num[rank],
                             .ah_attr = {.dlid = card->lid, .port_num = 1},
                             .timeout = 14,
                             .retry_cnt = 7};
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

static void greet(struct ibv_qp* qp, const struct card* card) {
  const int greeting = rank + 1;
  struct ibv_sge sge = {.addr = (uintptr_t)&greeting, .length = sizeof greeting};
  struct ibv_send_wr wr = {.sg_list = &sge,
                           .num_sge = 1,
                           .opcode = IBV_WR_RDMA_WRITE,
                           .send_flags = IBV_SEND_INLINE,
                           .wr.rdma = {card->inbox + rank * sizeof greeting, card->rkey}};
  struct ibv_send_wr* bad = NULL;
  MUST(ibv_post_send(qp, &wr, &bad));
  await_success(qp->send_cq);
}

static void for_each_peer(int count, void (*act)(struct ibv_qp*, const struct card*)) {
  for (int nic = 0; nic < count; ++nic) {
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer != rank) act(nics[nic].qps[peer], &board->cards[peer][nic]);
    }
  }
  meet();
}

// Pages that are shared count in part for each.
static long own_kibibytes(void) {
  FILE* file = MADE(fopen("/proc/self/smaps_rollup", "r"));
  long found = 0;
  for (char line[128]; found == 0 && fgets(line, sizeof line, file) != NULL;) {
    if (strncmp(line, "Pss:", 4) == 0) found = strtol(line + 4, NULL, 10);
  }
  fclose(file);
  return found;
}

int main(int argc, char** argv) {
  if (argc != 4) give_up("usage: all_to_all FILE RANK RANKS");
  rank = (int)strtol(argv[2], NULL, 10);
  ranks = (int)strtol(argv[3], NULL, 10);
  const int file = open(argv[1], O_RDWR | O_CREAT, 0600);
  MUST(ftruncate(file, sizeof *board));
  board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  int count = 0;
  struct ibv_device** devices = MADE(ibv_get_device_list(&count));
  for (int nic = 0; nic < count; ++nic)
    open_nic(devices[nic], &nics[nic], &board->cards[rank][nic]);
  ibv_free_device_list(devices);
  meet();
  for_each_peer(count, connect_to);
  for_each_peer(count, greet);
  for (int nic = 0; nic < count; ++nic) {
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer != rank && nics[nic].inbox[peer] != peer + 1) give_up("a greeting is missing");
    }
  }
  board->kibibytes += own_kibibytes();
  meet();
  if (rank == 0) printf("%d QPs, %ld MiB\n", ranks * (ranks - 1) * count, board->kibibytes / 1024);
  return 0;
}
