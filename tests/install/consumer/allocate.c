// allocate succeeds|fails: passes if that is what ibv_alloc_pd() does.
#include <infiniband/verbs.h>
#include <shadowverbs/control.h>
#include <string.h>

int main(int argc, char** argv) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context =
      devices != NULL && *devices != NULL ? ibv_open_device(*devices) : NULL;
  if (context == NULL || argc != 2) return 2;
  struct ibv_pd* pd = ibv_alloc_pd(context);
  if (pd != NULL) ibv_dealloc_pd(pd);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  return strcmp(argv[1], pd != NULL ? "succeeds" : "fails") != 0;
}
