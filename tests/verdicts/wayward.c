// Programs that end badly, most of them only once a verb has failed. `wayward CASE` runs one.
// Tests find a line by the word in capitals in its comment.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cm_kit.h"

static struct ibv_pd* pd;
static int* volatile nowhere;
static volatile int sink;

static struct ibv_cq* try_cq(void) { return ibv_create_cq(pd->context, 1, NULL, NULL, 0); }

static bool cq_works(void) {
  struct ibv_cq* cq = try_cq();
  return cq != NULL && ibv_destroy_cq(cq) == 0;
}

static inline __attribute__((always_inline)) void look_inside(const struct ibv_cq* cq) {
  sink = cq->cqe;  // UNCHECKED
}

static void unchecked(void) {
  struct ibv_cq* cq = try_cq();
  look_inside(cq);  // LOOKS
  MUST(ibv_destroy_cq(cq));
}

static void segfault(void) {
  look_inside((struct ibv_cq*)nowhere);  // SEGFAULTS
}

static void three_ways_and_one(void) {
  struct ibv_cq* first = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
  struct ibv_cq* second = ibv_create_cq(pd->context, 2, NULL, NULL, 0);
  struct ibv_cq* third = ibv_create_cq(pd->context, 3, NULL, NULL, 0);
  struct ibv_cq* const all[] = {first, second, third};
  for (int index = 0; index < 3; ++index) sink = all[index]->cqe;
  struct ibv_pd* other = ibv_alloc_pd(pd->context);
  sink = (int)other->handle;
  MUST(ibv_dealloc_pd(other));
  for (int index = 0; index < 3; ++index) MUST(ibv_destroy_cq(all[index]));
}

static void aborts(void) {
  if (!cq_works()) abort();  // ABORTS
}

static void end_report(void) { abort(); }

static void assertion_failed(const char* what) {
  fprintf(stderr, "%s is not true\n", what);
  end_report();
}

static void checks_twice(void) {
  if (!cq_works()) assertion_failed("the first");
  if (!cq_works()) assertion_failed("the second");
}

static void bad_call(void) {
  ((void (*)(void))nowhere)();  // CALLS
}

// With a region registered, the device looks at each block that is freed.
static void bad_free(void) {
  static char buffer[64];
  if (ibv_reg_mr(pd, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE) == NULL) give_up("no region");
  char* pages = mmap(NULL, 1 << 17, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* volatile no_block = pages + (1 << 16);
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): that is the mistake
  free(no_block);  // FREES_NO_BLOCK
}

// NOLINTNEXTLINE(misc-no-recursion): it is meant to overflow
static void overflow(void) {
  volatile char room[1024] = {0};
  if (sink == 0) overflow();
  sink = (unsigned char)room[0];
}

static void* run_case(void* function) {
  pthread_setname_np(pthread_self(), "worker");
  ((void (*)(void))function)();
  return NULL;
}

static pthread_t start(void (*function)(void)) {
  pthread_t thread;
  MUST(pthread_create(&thread, NULL, run_case, (void*)function));
  return thread;
}

static void in_thread(void) { pthread_join(start(segfault), NULL); }

static void say_and_die(int number) {
  (void)!write(STDERR_FILENO, "own handler\n", strlen("own handler\n"));
  signal(number, SIG_DFL);
  raise(number);
}

static void leave_quietly(int number) { _exit(number != 0); }

static void handled(void) {
  struct sigaction seen;
  MUST(sigaction(SIGSEGV, NULL, &seen));
  if (seen.sa_handler != SIG_DFL) give_up("a handler that is not the program's can be seen");
  signal(SIGSEGV, say_and_die);
  if (signal(SIGSEGV, say_and_die) != say_and_die) give_up("the program's handler was lost");
  segfault();
}

static void hushed(void) {
  signal(SIGSEGV, leave_quietly);
  unchecked();
}

static sigjmp_buf safe_place;
static void jump_back(int number) { siglongjmp(safe_place, number); }

static void recovers(void) {
  signal(SIGSEGV, jump_back);
  if (sigsetjmp(safe_place, 1) == 0) segfault();
  if (!cq_works()) give_up("no CQ");
}

static void death_test(void) {
  const pid_t child = fork();
  if (child == 0) segfault();
  int status = 0;
  if (waitpid(child, &status, 0) != child || !WIFSIGNALED(status)) give_up("the child lived");
  if (!cq_works()) give_up("no CQ");
}

static void killed(void) { raise(SIGKILL); }

static void stale_read(void) {
  int* volatile memory = calloc(1, sizeof *memory);
  const bool works = cq_works();
  if (!works) free(memory);
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it is the mistake
  sink = *memory;  // STALE
  if (works) free(memory);
}

static void nothing(void) {}

static void thread_left(void) {
  const pthread_t thread = start(nothing);
  usleep(10000);
  if (!cq_works()) give_up("no CQ");
  pthread_join(thread, NULL);
}

static void await_async_event(void) {
  struct ibv_async_event event;
  ibv_get_async_event(pd->context, &event);
}

static void deadlock(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  if (cq_works()) return;
  for (int count = 0; count < 3; ++count) start(await_async_event);
  pthread_mutex_lock(&lock);  // LOCKS
}

static void spins(void) {
  while (!cq_works() || sink != 0) sink = 1;
}

static void awaits_alarm(void) {
  if (cq_works()) return;
  signal(SIGALRM, leave_quietly);
  alarm(2);
  await_async_event();
}

static void unacknowledged(void) {
  const struct cm_link link = request_connection(1);
  MUST(rdma_reject(link.server_id, NULL, 0));
  struct rdma_cm_event* event;
  MUST(rdma_get_cm_event(link.channel, &event));  // TAKES
  rdma_destroy_qp(link.client_id);
  rdma_destroy_id(link.client_id);  // DESTROYS
}

static struct rdma_cm_event* handed_over;
static void acknowledge_late(void) {
  usleep(20000);
  rdma_ack_cm_event(handed_over);
}

static void acknowledged_elsewhere(void) {
  const struct cm_link link = request_connection(1);
  MUST(rdma_reject(link.server_id, NULL, 0));
  MUST(rdma_get_cm_event(link.channel, &handed_over));
  const pthread_t thread = start(acknowledge_late);
  close_cm_link(&link);
  pthread_join(thread, NULL);
}

// Three peers that talk over sockets. Each gives up cleanly, and the others do not expect that.
static void peers(void) {
  int ends[2][2];
  bool is_parent = true;
  for (int peer = 0; peer < 2 && is_parent; ++peer) {
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends[peer]));
    is_parent = fork() != 0;
    close(ends[peer][is_parent ? 1 : 0]);
    if (is_parent) continue;
    pd = open_device();
    if (!cq_works()) give_up("no CQ");
    char byte = 0;
    if (write(ends[peer][1], &byte, 1) != 1 || read(ends[peer][1], &byte, 1) != 1) exit(1);
    exit(0);
  }
  for (int peer = 0; peer < 2; ++peer) {
    char byte = 0;
    (void)!read(ends[peer][0], &byte, 1);
    (void)!write(ends[peer][0], &byte, 1);
  }
  while (wait(NULL) > 0) {
  }
}

static void leaves_child(void) {
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    signal(SIGTERM, SIG_IGN);
    pause();
  }
  FILE* list = MADE(fopen("children", "a"));
  fprintf(list, "%d\n", child);
  fclose(list);
  if (!cq_works()) give_up("no CQ");
  kill(child, SIGKILL);
}

static void leaks(void) {
  new_buffer(pd, 0);   // MAKES
  ibv_dealloc_pd(pd);  // REFUSED
  exit(0);
}

static void probes(void) {
  if (ibv_create_cq(pd->context, 1 << 30, NULL, NULL, 0) != NULL || !cq_works()) return;
  exit(3);
}

int main(int argc, char** argv) {
#define CASE(name) \
  { #name, name }
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {CASE(unchecked),
               CASE(segfault),
               CASE(three_ways_and_one),
               CASE(aborts),
               CASE(checks_twice),
               CASE(bad_call),
               CASE(bad_free),
               CASE(overflow),
               CASE(in_thread),
               CASE(handled),
               CASE(hushed),
               CASE(recovers),
               CASE(death_test),
               CASE(killed),
               CASE(stale_read),
               CASE(nothing),
               CASE(thread_left),
               CASE(deadlock),
               CASE(spins),
               CASE(awaits_alarm),
               CASE(unacknowledged),
               CASE(acknowledged_elsewhere),
               CASE(peers),
               CASE(leaves_child),
               CASE(leaks),
               CASE(probes)};
  for (size_t index = 0; argc == 2 && index < sizeof cases / sizeof *cases; ++index) {
    if (strcmp(argv[1], cases[index].name) != 0) continue;
    pd = open_device();
    cases[index].run();
    close_device(pd);
    return 0;
  }
  give_up("usage: wayward CASE");
}
