// forker careless|prepared|deregistered|on-demand: registers memory, and forks.
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static _Alignas(65536) char memory[65536];

int main(int argc, char** argv) {
  if (argc != 2 || (strcmp(argv[1], "prepared") == 0 && ibv_fork_init() != 0)) return 1;
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  const int access = strcmp(argv[1], "on-demand") == 0 ? IBV_ACCESS_ON_DEMAND : 0;
  struct ibv_mr* region = ibv_reg_mr(pd, memory, sizeof memory, access);
  const int keeps = strcmp(argv[1], "deregistered") != 0;
  if (region == NULL || (!keeps && ibv_dereg_mr(region) != 0)) return 1;
  if (fork() == 0) _exit(0);
  wait(NULL);
  if (keeps) ibv_dereg_mr(region);
  return ibv_dealloc_pd(pd) != 0 || ibv_close_device(context) != 0;
}
