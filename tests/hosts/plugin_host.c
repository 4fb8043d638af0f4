// plugin_host MODULE ARGUMENT...: a program that is not linked with libibverbs. It looks for a
// device as NCCL does, unloads the library, and then runs the main() of MODULE.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int count_devices(void) {
  void* verbs = dlopen("libibverbs.so.1", RTLD_NOW);
  if (verbs == NULL) return 0;
  void* (*get_list)(int*) = dlvsym(verbs, "ibv_get_device_list", "IBVERBS_1.1");
  void (*free_list)(void*) = dlvsym(verbs, "ibv_free_device_list", "IBVERBS_1.1");
  int count = 0;
  void* list = get_list(&count);
  if (list != NULL) free_list(list);
  dlclose(verbs);
  return count;
}

int main(int argc, char** argv) {
  // This loads the provider before there is a libibverbs for it to register with.
  if (close(open("/dev/infiniband/uverbs0", O_RDWR)) != 0 || count_devices() != 1 || argc < 2) {
    fputs("plugin_host: no device\n", stderr);
    return 1;
  }
  void* module = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (module == NULL) {
    fprintf(stderr, "plugin_host: %s\n", dlerror());
    return 1;
  }
  int (*module_main)(int, char**) = dlsym(module, "main");
  return module_main(argc - 1, argv + 1);
}
