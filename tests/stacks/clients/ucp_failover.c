// ucp_failover FOLDER target|source: the source puts numbered blocks through an endpoint that asks
// for fail-over, and the target checks them. They meet in the folder.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { BLOCKS = 200, WORDS = 16384, MOST_BYTES = 8192 };

struct card {
  uint64_t buffer;
  char worker[MOST_BYTES];
  char key[MOST_BYTES];
};

static ucp_worker_h worker;
static int blocks[BLOCKS][WORDS];

static void must(ucs_status_t status) {
  if (status == UCS_OK) return;
  fprintf(stderr, "%s\n", ucs_status_string(status));
  exit(1);
}

static void finish(ucs_status_ptr_t request) {
  if (!UCS_PTR_IS_PTR(request)) return must(UCS_PTR_STATUS(request));
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
  must(ucp_request_check_status(request));
  ucp_request_free(request);
}

static void publish(const char* name, const struct card* card) {
  FILE* file = fopen(getenv("SHADOWVERBS_HOST"), "w");
  if (file == NULL || fwrite(card, sizeof *card, 1, file) != 1 || fclose(file) != 0)
    must(UCS_ERR_IO_ERROR);
  rename(getenv("SHADOWVERBS_HOST"), name);
}

static void await(const char* name, struct card* card) {
  while (access(name, F_OK) != 0) {
    if (ucp_worker_progress(worker) == 0) usleep(100);
  }
  FILE* file = fopen(name, "r");
  if (file == NULL || fread(card, sizeof *card, 1, file) != 1 || fclose(file) != 0)
    must(UCS_ERR_IO_ERROR);
}

static void give_up(void* argument, ucp_ep_h endpoint, ucs_status_t status) {
  (void)argument;
  (void)endpoint;
  must(status);
}

static void introduce(ucp_context_h context, const char* name) {
  static struct card card;
  ucp_address_t* address = NULL;
  void* key = NULL;
  size_t length = 0;
  ucp_mem_h memory = NULL;
  const ucp_mem_map_params_t region = {
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
      .address = blocks,
      .length = sizeof blocks};
  must(ucp_mem_map(context, &region, &memory));
  must(ucp_rkey_pack(context, memory, &key, &length));
  memcpy(card.key, key, length);
  must(ucp_worker_get_address(worker, &address, &length));
  memcpy(card.worker, address, length);
  card.buffer = (uintptr_t)blocks;
  publish(name, &card);
}

static void put_blocks(ucp_ep_h endpoint, const struct card* peer) {
  const ucp_request_param_t plain = {0};
  ucp_rkey_h key = NULL;
  must(ucp_ep_rkey_unpack(endpoint, peer->key, &key));
  for (int block = 0; block < BLOCKS; ++block) {
    for (int word = 0; word < WORDS; ++word) blocks[block][word] = block + word;
    finish(ucp_put_nbx(endpoint, blocks[block], sizeof *blocks,
                       peer->buffer + block * sizeof *blocks, key, &plain));
    finish(ucp_ep_flush_nbx(endpoint, &plain));
  }
}

int main(int argc, char** argv) {
  if (argc != 3 || chdir(argv[1]) != 0) return 2;
  const int is_source = strcmp(argv[2], "source") == 0;
  ucp_context_h context = NULL;
  must(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features = UCP_FEATURE_RMA | UCP_FEATURE_AM},
                NULL, &context));
  must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
  static struct card peer;
  introduce(context, argv[2]);
  await(is_source ? "target" : "source", &peer);
  const ucp_ep_params_t wishes = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                  .address = (const ucp_address_t*)peer.worker,
                                  .err_mode = UCP_ERR_HANDLING_MODE_FAILOVER,
                                  .err_handler.cb = give_up};
  ucp_ep_h endpoint = NULL;
  must(ucp_ep_create(worker, &wishes, &endpoint));
  if (is_source) {
    put_blocks(endpoint, &peer);
    publish("sent", &peer);
    return 0;
  }
  await("sent", &peer);
  int wrong = 0;
  for (int block = 0; block < BLOCKS; ++block) {
    for (int word = 0; word < WORDS; ++word) wrong += blocks[block][word] != block + word;
  }
  printf("%d blocks, %d wrong\n", BLOCKS, wrong);
  return wrong != 0;
}
