// nfs_null SERVER: calls the NULL procedure of NFS version 4 over RPC-over-RDMA (RFC 8166).
#include <arpa/inet.h>
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>

enum { kXid = 0x5eed, kTransportWords = 7, kNfs = 100003 };

int main(int count, char** words) {
  if (count != 2) errx(2, "usage: nfs_null SERVER");
  static struct {
    // An RDMA_MSG with one credit and no chunks, then a call without credentials.
    uint32_t call[kTransportWords + 10];
    uint32_t reply[1024];
  } memory = {{kXid, 1, 1, 0, 0, 0, 0, kXid, 0, 2, kNfs, 4}};
  for (size_t index = 0; index < sizeof memory.call / 4; ++index)
    memory.call[index] = htonl(memory.call[index]);

  const struct rdma_addrinfo hints = {.ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* address = NULL;
  struct ibv_qp_init_attr sizes = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  struct rdma_cm_id* id = NULL;
  if (rdma_getaddrinfo(words[1], "20049", &hints, &address) != 0 ||
      rdma_create_ep(&id, address, NULL, &sizes) != 0) {
    err(1, "cannot resolve %s", words[1]);
  }
  struct ibv_mr* const region = rdma_reg_msgs(id, &memory, sizeof memory);
  struct ibv_wc came;
  if (region == NULL || rdma_post_recv(id, NULL, memory.reply, sizeof memory.reply, region) != 0 ||
      rdma_connect(id, NULL) != 0 ||
      rdma_post_send(id, NULL, memory.call, sizeof memory.call, region, 0) != 0 ||
      rdma_get_recv_comp(id, &came) != 1) {
    err(1, "cannot call %s", words[1]);
  }
  // Its XID, "reply", "accepted", an empty verifier and "success".
  const uint32_t* const reply = &memory.reply[kTransportWords];
  if (came.status != IBV_WC_SUCCESS || ntohl(reply[0]) != kXid || ntohl(reply[1]) != 1 ||
      reply[2] != 0 || reply[5] != 0) {
    errx(1, "the call failed: %s", ibv_wc_status_str(came.status));
  }
  puts("the server answered");
  return rdma_disconnect(id) != 0;
}
