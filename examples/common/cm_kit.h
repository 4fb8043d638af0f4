// Set-up with librdmacm: a listener and a client that share one event channel.
#pragma once

#include <rdma/rdma_cma.h>

#include "verbs_kit.h"

struct cm_link {
  struct rdma_event_channel* channel;
  struct rdma_cm_id* listener;
  struct rdma_cm_id* client_id;
  struct rdma_cm_id* server_id;
  struct link ends;
};

// Listens, and connects as far as the request. Both ends have a QP; the caller accepts.
struct cm_link request_connection(int depth);

// Gives up on any other event. Returns the event's id.
struct rdma_cm_id* await_event(const struct cm_link* link, enum rdma_cm_event_type type);

void close_cm_link(const struct cm_link* link);
