// deep_host MODULE ARGUMENT...: loads MODULE with RTLD_DEEPBIND, and runs its main(). MODULE may
// be a bare name, which only this program's RUNPATH leads to.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* module = argc > 1 ? dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND) : NULL;
  if (module == NULL || dlopen(argv[1], RTLD_LAZY) != module) {
    fprintf(stderr, "deep_host: %s\n", dlerror());
    return 1;
  }
  int (*module_main)(int, char**) = dlsym(module, "main");
  return module_main(argc - 1, argv + 1);
}
