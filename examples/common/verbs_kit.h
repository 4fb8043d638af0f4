// The set-up that the examples share. Both ends of each connection live in one process.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

// A call that fails ends the program with a message and status 1.
#define MUST(call) must((call), #call)
#define MADE(call) made((call), #call)
void must(int result, const char* call);
void* made(void* object, const char* call);
_Noreturn void give_up(const char* reason);

// A protection domain on the first device.
struct ibv_pd* open_device(void);
void close_device(struct ibv_pd* pd);

enum { MESSAGE_BYTES = 64 };
struct ibv_mr* new_buffer(struct ibv_pd* pd, int access);
void free_buffer(struct ibv_mr* buffer);

// One end of an RC connection. Its peer may read and write its buffer.
struct end {
  struct ibv_qp* qp;
  struct ibv_cq* cq;
  struct ibv_mr* buffer;
  bool owns_cq;
};

struct link {
  struct end client;
  struct end server;
};

struct link_options {
  int send_depth;
  int recv_depth;
  int send_sges;                     // 0 means 1
  bool no_rnr_retries;               // otherwise they are unlimited
  struct ibv_cq* client_cq;          // null: each end gets a CQ of its own
  struct ibv_comp_channel* channel;  // for those CQs
};

struct link open_link(struct ibv_pd* pd, struct link_options options);
void reconnect(const struct link* link);
void close_link(const struct link* link);

struct ibv_sge whole(const struct ibv_mr* buffer);

// These send or receive the end's whole buffer, and return what the verb returns.
int post_send(const struct end* end, uint64_t wr_id, unsigned flags);
int post_write(const struct end* end, uint64_t wr_id, unsigned flags, const struct end* peer);
int post_recv(const struct end* end, uint64_t wr_id);
void post_recvs(const struct end* end, int count);

// False if the CQ is empty. Only the second gives up on a failed completion.
bool poll_any(struct ibv_cq* cq, struct ibv_wc* wc);
bool poll_success(struct ibv_cq* cq, struct ibv_wc* wc);
struct ibv_wc await_success(struct ibv_cq* cq);

double seconds_now(void);
