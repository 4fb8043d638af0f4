#include "cm_kit.h"

#include <arpa/inet.h>

enum { RESOLVE_MS = 1000 };

struct rdma_cm_id* await_event(const struct cm_link* link, enum rdma_cm_event_type type) {
  struct rdma_cm_event* event;
  MUST(rdma_get_cm_event(link->channel, &event));
  if (event->event != type) give_up(rdma_event_str(event->event));
  struct rdma_cm_id* id = event->id;
  MUST(rdma_ack_cm_event(event));
  return id;
}

static struct end open_end(struct rdma_cm_id* id, int depth) {
  struct ibv_cq* cq = MADE(ibv_create_cq(id->verbs, 2 * depth, NULL, NULL, 0));
  struct ibv_qp_init_attr init = {
      .send_cq = cq, .recv_cq = cq, .cap = {depth, depth, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  MUST(rdma_create_qp(id, NULL, &init));
  return (struct end){id->qp, cq, new_buffer(id->pd, IBV_ACCESS_LOCAL_WRITE), true};
}

struct cm_link request_connection(int depth) {
  struct cm_link link = {.channel = MADE(rdma_create_event_channel())};
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  MUST(rdma_create_id(link.channel, &link.listener, NULL, RDMA_PS_TCP));
  MUST(rdma_bind_addr(link.listener, (struct sockaddr*)&address));
  MUST(rdma_listen(link.listener, 1));
  address.sin_port = rdma_get_src_port(link.listener);

  MUST(rdma_create_id(link.channel, &link.client_id, NULL, RDMA_PS_TCP));
  MUST(rdma_resolve_addr(link.client_id, NULL, (struct sockaddr*)&address, RESOLVE_MS));
  await_event(&link, RDMA_CM_EVENT_ADDR_RESOLVED);
  MUST(rdma_resolve_route(link.client_id, RESOLVE_MS));
  await_event(&link, RDMA_CM_EVENT_ROUTE_RESOLVED);
  link.ends.client = open_end(link.client_id, depth);
  struct rdma_conn_param request = {.retry_count = 3, .rnr_retry_count = 7};
  MUST(rdma_connect(link.client_id, &request));

  link.server_id = await_event(&link, RDMA_CM_EVENT_CONNECT_REQUEST);
  link.ends.server = open_end(link.server_id, depth);
  return link;
}

static void close_end(struct rdma_cm_id* id, const struct end* end) {
  rdma_destroy_qp(id);
  MUST(ibv_destroy_cq(end->cq));
  free_buffer(end->buffer);
  MUST(rdma_destroy_id(id));
}

void close_cm_link(const struct cm_link* link) {
  close_end(link->client_id, &link->ends.client);
  close_end(link->server_id, &link->ends.server);
  MUST(rdma_destroy_id(link->listener));
  rdma_destroy_event_channel(link->channel);
}
