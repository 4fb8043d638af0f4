// wire_probe SCENARIO [SERVER]: one end of a connection, which does one thing and checks the
// outcome. It is plain verbs, so the other end may run on any device.
#include <fcntl.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition)                                         \
  do {                                                             \
    if (!(condition)) {                                            \
      fprintf(stderr, "line %d: %s (%m)\n", __LINE__, #condition); \
      exit(1);                                                     \
    }                                                              \
  } while (0)

enum {
  kArea = 1 << 20,
  kRemoteRights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC
};
// The headers have it from rdma-core 44.
static const enum ibv_wr_opcode kAtomicWrite = 15;
static const uint32_t kSizes[] = {0, 1, 255, 1024, 4097, 70001, kArea};

// What a server tells its client.
struct Offer {
  uint64_t address;
  uint32_t key;
};

static struct rdma_cm_id* id;
static struct ibv_mr* region;
static struct Offer offer;
// What is sent or is the peer's target, and what is received or fetched.
static _Alignas(8) uint8_t memory[2 * kArea];
static uint8_t* const out = memory;
static uint8_t* const in = memory + kArea;

static struct ibv_wc completion(struct ibv_cq* cq) {
  struct ibv_wc done;
  while (ibv_poll_cq(cq, 1, &done) == 0) usleep(50);
  return done;
}

static void post_receive(void) { REQUIRE(rdma_post_recv(id, NULL, in, kArea, region) == 0); }

static enum ibv_wc_status perform(struct ibv_send_wr wr, void* bytes, uint32_t length) {
  struct ibv_sge sge = {(uintptr_t)bytes, length, region->lkey};
  struct ibv_send_wr* bad = NULL;
  wr.sg_list = &sge;
  wr.num_sge = length != 0;
  REQUIRE(ibv_post_send(id->qp, &wr, &bad) == 0);
  return completion(id->send_cq).status;
}

static struct ibv_send_wr rdma(enum ibv_wr_opcode opcode) {
  return (struct ibv_send_wr){
      .opcode = opcode, .imm_data = 7, .wr.rdma = {offer.address, offer.key}};
}

static uint64_t atomic(enum ibv_wr_opcode opcode, uint64_t compare_or_add, uint64_t swap) {
  const struct ibv_send_wr wr = {.opcode = opcode,
                                 .wr.atomic = {offer.address, compare_or_add, swap, offer.key}};
  uint64_t original = 0;
  REQUIRE(perform(wr, in, sizeof original) == IBV_WC_SUCCESS);
  memcpy(&original, in, sizeof original);
  return original;
}

static void fill(uint32_t length) {
  static uint32_t state;
  for (uint32_t index = 0; index < length; ++index) out[index] = (state = state * 69069 + 1) >> 24;
}

static void check_one_sided(void) {
  for (size_t index = 0; index < sizeof kSizes / sizeof *kSizes; ++index) {
    fill(kSizes[index]);
    REQUIRE(perform(rdma(IBV_WR_RDMA_WRITE), out, kSizes[index]) == IBV_WC_SUCCESS);
    REQUIRE(perform(rdma(IBV_WR_RDMA_READ), in, kSizes[index]) == IBV_WC_SUCCESS);
    REQUIRE(memcmp(in, out, kSizes[index]) == 0);
  }
  uint64_t word = 0;
  memcpy(&word, out, sizeof word);
  REQUIRE(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 0x0102, 0) == word);
  REQUIRE(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, word, 1) == word + 0x0102);
  REQUIRE(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, word + 0x0102, 5) == word + 0x0102);
  REQUIRE(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0) == 5);
}

static void check_echo(enum ibv_wr_opcode opcode, uint32_t length) {
  fill(length);
  post_receive();
  REQUIRE(perform(rdma(opcode), out, length) == IBV_WC_SUCCESS);
  const struct ibv_wc echo = completion(id->recv_cq);
  REQUIRE(echo.status == IBV_WC_SUCCESS && echo.byte_len == length && memcmp(in, out, length) == 0);
  REQUIRE(echo.imm_data == (opcode == IBV_WR_SEND ? 0 : 7));
}

// The offered key is a window's. An echo shows that the server has bound it, or seen it go.
static void check_invalidation(void) {
  check_echo(IBV_WR_SEND, 8);
  check_one_sided();
  post_receive();
  const struct ibv_send_wr wr = {.opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = offer.key};
  REQUIRE(perform(wr, out, 4097) == IBV_WC_SUCCESS);
  REQUIRE(completion(id->recv_cq).imm_data == offer.key && memcmp(in, out, 4097) == 0);
  REQUIRE(perform(rdma(IBV_WR_RDMA_WRITE), out, 8) == IBV_WC_REM_ACCESS_ERR);
}

static void check_atomic_write(void) {
  fill(8);
  REQUIRE(perform(rdma(kAtomicWrite), out, 8) == IBV_WC_SUCCESS);
  REQUIRE(perform(rdma(IBV_WR_RDMA_READ), in, 8) == IBV_WC_SUCCESS);
  REQUIRE(memcmp(in, out, 8) == 0);
}

static struct rdma_cm_event* await_event(void) {
  struct rdma_cm_event* event = NULL;
  REQUIRE(rdma_get_cm_event(id->channel, &event) == 0);
  return event;
}

// Sends back what comes, until the client disconnects.
static void echo(void) {
  const int flags = fcntl(id->channel->fd, F_GETFL);
  fcntl(id->channel->fd, F_SETFL, flags | O_NONBLOCK);
  struct rdma_cm_event* event = NULL;
  for (struct ibv_wc came; rdma_get_cm_event(id->channel, &event) != 0;) {
    if (ibv_poll_cq(id->recv_cq, 1, &came) == 0 || came.status != IBV_WC_SUCCESS) {
      usleep(200);
      continue;
    }
    if (came.opcode == IBV_WC_RECV) memcpy(out, in, came.byte_len);
    post_receive();
    // Soft-RoCE gives the kernel's bit for an invalidation, which is IP_CSUM_OK to a program.
    const unsigned has_word =
        came.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK);
    const struct ibv_send_wr wr = {.opcode = IBV_WR_SEND_WITH_IMM,
                                   .imm_data = has_word ? came.imm_data : 0};
    if (perform(wr, out, came.byte_len) != IBV_WC_SUCCESS) return;
  }
  REQUIRE(event->event == RDMA_CM_EVENT_DISCONNECTED);
  rdma_ack_cm_event(event);
}

static void open_endpoint(const char* server) {
  const char* const family = getenv("PROBE_LISTEN");
  const struct rdma_addrinfo hints = {.ai_flags = server != NULL ? 0 : RAI_PASSIVE,
                                      .ai_port_space = RDMA_PS_TCP};
  const char* const port = getenv("PROBE_PORT");
  struct rdma_addrinfo* address = NULL;
  REQUIRE(rdma_getaddrinfo(server != NULL   ? server
                           : family != NULL ? family
                                            : "0.0.0.0",
                           port != NULL ? port : "7471", &hints, &address) == 0);
  struct ibv_qp_init_attr sizes = {.cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  REQUIRE(rdma_create_ep(&id, address, NULL, &sizes) == 0);
  rdma_freeaddrinfo(address);
  if (server == NULL) {
    struct rdma_cm_id* const listener = id;
    REQUIRE(rdma_listen(listener, 1) == 0);
    REQUIRE(rdma_get_request(listener, &id) == 0);
  }
  uint8_t timeout = 16;
  REQUIRE(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1) == 0);
  region = ibv_reg_mr(id->pd, memory, sizeof memory,
                      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | kRemoteRights);
  REQUIRE(region != NULL);
}

static const char* scenario;
static int is(const char* name) { return strcmp(scenario, name) == 0; }

static void serve(struct rdma_conn_param terms) {
  if (is("reject")) {
    REQUIRE(rdma_reject(id, "no", 3) == 0);
    return;
  }
  if (!is("rnr")) post_receive();
  struct ibv_mw* const window = is("invalidate") ? ibv_alloc_mw(id->pd, IBV_MW_TYPE_2) : NULL;
  offer =
      (struct Offer){(uintptr_t)out, window != NULL ? ibv_inc_rkey(window->rkey) : region->rkey};
  terms.private_data = &offer;
  terms.private_data_len = sizeof offer;
  REQUIRE(rdma_accept(id, &terms) == 0);
  if (is("invalidate")) {
    REQUIRE(window != NULL);
    const struct ibv_send_wr bind = {
        .opcode = IBV_WR_BIND_MW,
        .bind_mw = {window, offer.key, {region, offer.address, kArea, kRemoteRights}}};
    REQUIRE(perform(bind, out, 0) == IBV_WC_SUCCESS);
  }
  if (is("stopped")) raise(SIGSTOP);
  if (is("dead")) raise(completion(id->recv_cq).status == IBV_WC_SUCCESS ? SIGKILL : SIGABRT);
  echo();
}

static void call(struct rdma_conn_param terms) {
  const int refused = rdma_connect(id, &terms);
  const struct rdma_cm_event* const answer = id->event;
  if (is("reject") || is("nobody")) {
    REQUIRE(refused && answer->event == RDMA_CM_EVENT_REJECTED);
    REQUIRE(answer->status == (is("reject") ? 28 : 8));
    REQUIRE(is("nobody") || strcmp(answer->param.conn.private_data, "no") == 0);
    return;
  }
  REQUIRE(!refused);
  memcpy(&offer, answer->param.conn.private_data, sizeof offer);
  if (is("stopped")) usleep(300000);
  if (is("data") || is("stopped")) check_one_sided();
  for (size_t index = 0; is("data") && index < sizeof kSizes / sizeof *kSizes; ++index) {
    check_echo(IBV_WR_SEND, kSizes[index]);
    check_echo(IBV_WR_SEND_WITH_IMM, kSizes[index]);
    check_echo(IBV_WR_RDMA_WRITE_WITH_IMM, kSizes[index]);
  }
  if (is("invalidate")) check_invalidation();
  if (is("atomic-write")) check_atomic_write();
  if (is("bad-key")) {
    offer.key ^= 1;
    REQUIRE(perform(rdma(IBV_WR_RDMA_WRITE), out, 8) == IBV_WC_REM_ACCESS_ERR);
  }
  if (is("rnr")) REQUIRE(perform(rdma(IBV_WR_SEND), out, 8) == IBV_WC_RNR_RETRY_EXC_ERR);
  if (is("reads")) {
    int number = 1;
    while (number < 1000 && perform(rdma(IBV_WR_RDMA_READ), in, 64) == IBV_WC_SUCCESS) ++number;
    printf("READ %d failed\n", number);
  }
  if (is("dead")) {
    perform(rdma(IBV_WR_SEND), out, 8);
    struct rdma_cm_event* const event = await_event();
    REQUIRE(event->event == RDMA_CM_EVENT_DISCONNECTED);
    rdma_ack_cm_event(event);
    usleep(300000);
    const enum ibv_wc_status status = perform(rdma(IBV_WR_RDMA_WRITE), out, 8);
    REQUIRE(status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_WR_FLUSH_ERR);
  }
}

int main(int count, char** words) {
  REQUIRE(count == 2 || count == 3);
  scenario = words[1];
  open_endpoint(words[2]);
  const struct rdma_conn_param terms = {.responder_resources = 4,
                                        .initiator_depth = 4,
                                        .retry_count = 6,  // Soft-RoCE takes 7 for no limit
                                        .rnr_retry_count = is("rnr") ? 1 : 7};
  (count == 2 ? serve : call)(terms);
  printf("%s: ok\n", scenario);
  return 0;
}
