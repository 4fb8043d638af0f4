// DEVICE_REMOVAL reaches every id that is bound to the device, and a listener has no connection
// behind its context.
#include <assert.h>

#include "common/cm_kit.h"

struct connection {
  bool established;
};

static struct connection* connection_of(const struct rdma_cm_id* id) {
  assert(id->context != NULL);
  return id->context;
}

int main(void) {
  struct cm_link link = request_connection(1);
  struct connection client = {false};
  struct connection server = {false};
  link.client_id->context = &client;
  link.server_id->context = &server;
  struct rdma_conn_param acceptance = {.rnr_retry_count = 7};
  MUST(rdma_accept(link.server_id, &acceptance));

  int removed = 0;
  while (removed == 0 ? !client.established || !server.established : removed < 3) {
    struct rdma_cm_event* event;
    MUST(rdma_get_cm_event(link.channel, &event));
    if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
      connection_of(event->id)->established = true;
    } else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      ++removed;
#ifdef FIXED
      if (event->id != link.listener) connection_of(event->id)->established = false;
#else
      connection_of(event->id)->established = false;  // BUG: the id may be the listener's
#endif
    } else {
      give_up(rdma_event_str(event->event));
    }
    MUST(rdma_ack_cm_event(event));
  }

  close_cm_link(&link);
  if (removed != 0) give_up("the device was removed");
}
