// Makes and frees an event channel. With an argument, it then ends its first thread before its
// last.
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void say_goodbye(void) { puts("exit handlers ran"); }

static void* outlive_main(void* unused) {
  usleep(300000);
  puts("the last thread ended");
  return unused;
}

int main(int argc, char** argv) {
  (void)argv;
  struct rdma_event_channel* channel = rdma_create_event_channel();
  if (channel == NULL) return 1;
  rdma_destroy_event_channel(channel);
  if (argc == 1) return 0;
  pthread_t thread;
  if (atexit(say_goodbye) != 0 || pthread_create(&thread, NULL, outlive_main, NULL) != 0) return 1;
  pthread_exit(NULL);
}
