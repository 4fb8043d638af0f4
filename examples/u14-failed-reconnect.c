// A reconnect frees the old connection's buffer and then makes a new one. If that fails too, the
// clean-up meets a buffer that has been freed. It takes two faults to get there.
#include <assert.h>

#include "common/verbs_kit.h"

struct connection {
  struct link link;
  struct ibv_mr* staging;
  bool has_staging;
};

static char staging_bytes[MESSAGE_BYTES];
static int regions;

static bool take_staging(struct connection* connection, struct ibv_pd* pd) {
  struct ibv_mr* region = ibv_reg_mr(pd, staging_bytes, sizeof staging_bytes, 0);
  if (region == NULL) return false;
  connection->staging = region;
  connection->has_staging = true;
  ++regions;
  return true;
}

static void release_staging(struct connection* connection) {
  if (!connection->has_staging) return;
  --regions;
  assert(regions == 0 && "a region is released twice");
  MUST(ibv_dereg_mr(connection->staging));
#ifdef FIXED
  connection->has_staging = false;  // the BUG is the lack of this line
#endif
}

static bool write_once(const struct link* link) {
  MUST(post_write(&link->client, 0, IBV_SEND_SIGNALED, &link->server));
  struct ibv_wc wc;
  while (!poll_any(link->client.cq, &wc)) continue;
  return wc.status == IBV_WC_SUCCESS;
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct connection connection = {
      open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1}), NULL, false};
  if (!take_staging(&connection, pd)) give_up("there is no buffer");

  bool is_written = write_once(&connection.link);
  if (!is_written) {
    release_staging(&connection);
    reconnect(&connection.link);
    is_written = take_staging(&connection, pd) && write_once(&connection.link);
  }

  release_staging(&connection);
  close_link(&connection.link);
  close_device(pd);
  return is_written ? 0 : 1;
}
