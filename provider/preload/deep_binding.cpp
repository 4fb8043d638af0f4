// What is loaded with RTLD_DEEPBIND finds libc before it finds this library. So once it is loaded,
// those of its calls that we stand in front of are pointed at us. Its other bindings stay deep.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <span>

#include "provider/preload/interpose.h"
#include "provider/preload/paths.h"

namespace sv::preload {
namespace {

using Relocations = std::span<const ElfW(Rela)>;

// In glibc an object's handle is its link_map.
link_map* object_at(const void* address) {
  Dl_info unused{};
  void* object = nullptr;
  dladdr1(address, &unused, &object, RTLD_DL_LINKMAP);
  return static_cast<link_map*>(object);
}

link_map* own_object() { return object_at(interposed().data()); }

uintptr_t dynamic_value(const link_map& object, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader makes these addresses absolute on most processors, but not on all.
template <class T>
const T* dynamic_table(const link_map& object, ElfW(Sxword) tag) {
  const uintptr_t address = dynamic_value(object, tag);
  return reinterpret_cast<const T*>(address < object.l_addr ? address + object.l_addr : address);
}

void protect_relro(const link_map& object, int protection) {
  struct Wish {
    const link_map& object;
    int protection;
  } wish{object, protection};
  dl_iterate_phdr(
      [](dl_phdr_info* next, size_t, void* argument) {
        const auto& [wanted, rights] = *static_cast<Wish*>(argument);
        if (next->dlpi_name != wanted.l_name) return 0;
        const uintptr_t page = ~static_cast<uintptr_t>(getpagesize() - 1);
        for (const ElfW(Phdr) & segment : std::span(next->dlpi_phdr, next->dlpi_phnum)) {
          if (segment.p_type != PT_GNU_RELRO) continue;
          const uintptr_t start = next->dlpi_addr + segment.p_vaddr;
          mprotect(reinterpret_cast<void*>(start & page),
                   ((start + segment.p_memsz) & page) - (start & page), rights);
        }
        return 1;
      },
      &wish);
}

// `scope` is the handle whose dependencies the object searches first.
void rebind(const link_map& object, void* scope, void* self, ElfW(Sxword) table,
            ElfW(Sxword) size) {
  const auto* const symbols = dynamic_table<ElfW(Sym)>(object, DT_SYMTAB);
  const auto* const names = dynamic_table<char>(object, DT_STRTAB);
  for (const ElfW(Rela) & relocation :
       Relocations(dynamic_table<ElfW(Rela)>(object, table),
                   dynamic_value(object, size) / sizeof(ElfW(Rela)))) {
    const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    if (symbol.st_shndx != SHN_UNDEF || symbol.st_name == 0) continue;
    void*& slot = *reinterpret_cast<void**>(object.l_addr + relocation.r_offset);
    for (NextSymbol& ours : interposed()) {
      if (std::strcmp(ours.name, names + symbol.st_name) != 0) continue;
      // Only where we would pass the call on to the same function. A lazy slot has none yet.
      void* const bound = table == DT_JMPREL ? dlsym(scope, ours.name) : slot;
      if (bound == ours.get()) slot = dlsym(self, ours.name);
    }
  }
}

Dl_serinfo* search_path_of(link_map* object) {
  Dl_serinfo size{};
  if (dlinfo(object, RTLD_DI_SERINFOSIZE, &size) != 0) return nullptr;
  auto* const path = static_cast<Dl_serinfo*>(std::malloc(size.dls_size));
  if (path == nullptr) return nullptr;
  *path = size;
  dlinfo(object, RTLD_DI_SERINFO, path);
  return path;
}

// The loader is about to take us for the caller, and so would miss the caller's own $ORIGIN and
// RUNPATH. Gives `found` if the file is reached through either.
const char* as_seen_by(link_map* caller, const char* name, char (&found)[PATH_MAX]) {
  constexpr std::string_view kOrigin = "$ORIGIN/";
  if (caller == nullptr) return name;
  if (std::string_view(name).starts_with(kOrigin)) {
    // The program's own map has no name.
    if (!append(found, caller->l_name) || found[0] == '\0') {
      if (readlink("/proc/self/exe", found, sizeof found - 1) < 0) return name;
    }
    char* const slash = std::strrchr(found, '/');
    if (slash == nullptr) return name;
    std::memset(slash, 0, std::strlen(slash));
    return append(found, name + kOrigin.size() - 1) ? found : name;
  }
  if (std::strchr(name, '/') != nullptr) return name;
  Dl_serinfo* const theirs = search_path_of(caller);
  Dl_serinfo* const ours = search_path_of(own_object());
  const char* result = name;
  if (theirs != nullptr && ours != nullptr) {
    // Both end in the system's folders, which come only after the loader's cache.
    const Dl_serpath* const first = theirs->dls_serpath;
    const Dl_serpath* const own = ours->dls_serpath;
    unsigned count = theirs->dls_cnt;
    for (unsigned left = ours->dls_cnt; count > 0 && left > 0; --count, --left) {
      if (std::strcmp(first[count - 1].dls_name, own[left - 1].dls_name) != 0) break;
    }
    for (unsigned index = 0; index < count && result == name; ++index) {
      std::memset(found, 0, sizeof found);
      if (append(found, first[index].dls_name) && append(found, "/") && append(found, name) &&
          access(found, F_OK) == 0) {
        result = found;
      }
    }
  }
  std::free(theirs);
  std::free(ours);
  return result;
}

template <class Open>
__attribute__((noinline)) void* open_deeply(Open* open, const char* name, int flags, void* caller) {
  char found[PATH_MAX]{};
  const char* const file = as_seen_by(object_at(caller), name, found);
  if (void* const loaded = open(file, flags | RTLD_NOLOAD)) return loaded;
  void* const self = open(own_object()->l_name, RTLD_NOW | RTLD_NOLOAD);
  auto* const handle = static_cast<link_map*>(open(file, flags));
  // What it has brought in follows it in the loader's list.
  for (const link_map* object = handle; object != nullptr; object = object->l_next) {
    protect_relro(*object, PROT_READ | PROT_WRITE);
    rebind(*object, handle, self, DT_JMPREL, DT_PLTRELSZ);
    rebind(*object, handle, self, DT_RELA, DT_RELASZ);
    protect_relro(*object, PROT_READ);
  }
  return handle;
}

}  // namespace

// The loader knows its caller by the return address, so the usual way must be a tail call.
SV_INTERPOSE(void*, dlopen, const char* name, int flags) {
  if ((flags & RTLD_DEEPBIND) != 0 && name != nullptr && has_fabric()) {
    return open_deeply(next_dlopen(), name, flags, __builtin_return_address(0));
  }
  return next_dlopen()(name, flags);
}

}  // namespace sv::preload
