// A subject is a program of named cases. `SUBJECT CASE` runs one on a fresh connection, and
// `SUBJECT CASE nearly` stops just short of the case's mistake.
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/verbs_kit.h"

#define EXPECT(condition) ((condition) ? (void)0 : give_up("not so: " #condition))
#define REFUSED(call, error) EXPECT((call) == NULL && errno == (error))

// Defines a case, and enters it in the subject's list.
#define CASE(name)                                                                     \
  static void name(void);                                                              \
  __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); } \
  static void name(void)
void add_case(const char* name, void (*run)(void));

enum { DEPTH = 16 };
enum { WRITABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };

extern struct ibv_pd* pd;
extern struct link pair;  // its CQs share a completion channel
extern bool wrongly;
extern size_t page;

char* map_pages(size_t count);
struct ibv_sge part_of(const struct ibv_mr* region, size_t offset, size_t length);

// On the client's QP, to the start of the server's buffer unless `far` names another place.
void post(enum ibv_wr_opcode opcode, struct ibv_sge near, const struct ibv_sge* far,
          unsigned flags);
// The same, signaled, and its completion is awaited.
void transfer(enum ibv_wr_opcode opcode, struct ibv_sge near, const struct ibv_sge* far);
// On the server's QP.
void receive_into(struct ibv_sge buffer);
// The client sends its buffer, and both completions are awaited. Gives the server's.
struct ibv_wc deliver(void);

struct ibv_qp_init_attr qp_shape(enum ibv_qp_type type);
// A UD QP in RTS, on the client's CQ, and the way to it.
struct ibv_qp* open_datagram_qp(void);
struct ibv_ah* open_handle(void);
void post_datagram(struct ibv_qp* qp, struct ibv_ah* handle, struct ibv_sge bytes, unsigned flags);
// Puts this QP in place of the client's, and connects it.
void replace_client(struct ibv_qp* qp);
