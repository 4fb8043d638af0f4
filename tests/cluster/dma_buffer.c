// Writes to the second page of a memfd through a dma-buf region, after its descriptor is closed.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/verbs_kit.h"

enum { ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };
static const uint64_t kIova = 0x7000000000;

int main(void) {
  const size_t page = (size_t)getpagesize();
  const int file = memfd_create("gpu", 0);
  MUST(ftruncate(file, 2 * (off_t)page));
  const char* view = mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, file, 0);
  struct ibv_pd* pd = open_device();
  struct ibv_mr* region = MADE(ibv_reg_dmabuf_mr(pd, page, page, kIova, file, ACCESS));
  if (ibv_reg_dmabuf_mr(pd, page, 2 * page, kIova, file, ACCESS) != NULL)
    give_up("a region may pass the end");
  close(file);

  const struct link link = open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1});
  snprintf(link.client.buffer->addr, MESSAGE_BYTES, "a tensor");
  struct ibv_sge sge = whole(link.client.buffer);
  struct ibv_send_wr wr = {.sg_list = &sge,
                           .num_sge = 1,
                           .opcode = IBV_WR_RDMA_WRITE,
                           .send_flags = IBV_SEND_SIGNALED,
                           .wr.rdma = {kIova + 8, region->rkey}};
  struct ibv_send_wr* bad = NULL;
  MUST(ibv_post_send(link.client.qp, &wr, &bad));
  await_success(link.client.cq);
  printf("it holds %s\n", view + page + 8);
  close_link(&link);
  MUST(ibv_dereg_mr(region));
  close_device(pd);
  return 0;
}
