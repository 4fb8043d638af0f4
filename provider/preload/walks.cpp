// Listing folders and walking trees. libc does both through inner names that cannot be interposed,
// so it is given the stand-in, and what it finds is shown under the kernel's name and type.
#include <dirent.h>
#include <fts.h>
#include <ftw.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "provider/preload/interpose.h"
#include "provider/preload/paths.h"
#include "sim/sysfs/layout.h"

namespace sv::preload {
namespace {

// libc's callbacks take no argument of ours.
template <class Function>
class Callback {
 public:
  static Function* get() { return current; }

  template <class Call>
  static int during(Function* function, const Call& call) {
    Function* const outer = std::exchange(current, function);
    const int result = call();
    current = outer;
    return result;
  }

 private:
  [[gnu::tls_model("initial-exec")]] static inline thread_local Function* current;
};

template <class Entry>
bool may_be_node(const Entry* entry) {
  return entry != nullptr && entry->d_type == DT_REG && sim::sysfs::node_number(entry->d_name) != 0;
}

template <class Entry>
Entry* amend_entry(DIR* folder, Entry* entry) {
  if (!may_be_node(entry)) return entry;
  const auto node = [](const Target& target) { return target.node(); };
  if (with_target(dirfd(folder), entry->d_name, node) != 0) entry->d_type = DT_CHR;
  return entry;
}

template <class Entry, class Scan>
int scan(int folder, const char* path, int (*filter)(const Entry*), const Scan& call) {
  using Filter = Callback<int(const Entry*)>;
  if (!may_be_served(path)) return call(path, filter);
  return with_target(folder, path, [&](const Target& target) {
    if (!target.is_under("/dev/")) return call(target.path(), filter);
    return Filter::during(filter, [&] {
      return call(target.path(), [](const Entry* entry) {
        if (may_be_node(entry)) const_cast<Entry*>(entry)->d_type = DT_CHR;
        return Filter::get() != nullptr ? Filter::get()(entry) : 1;
      });
    });
  });
}

template <class Status>
bool show_if_node(const char* kernel_name, Status* status) {
  if (!std::string_view(kernel_name).starts_with(sim::sysfs::kNodeFolder)) return false;
  const dev_t number = sim::sysfs::node_number(kernel_name + sim::sysfs::kNodeFolder.size());
  if (number != 0) show_as_node(status, number);
  return number != 0;
}

// A stand-in's path ends in the kernel's. `Place` is nftw's FTW*, which ftw lacks.
template <class Status, class... Place, class Walk>
int walk(const char* path, int (*visit)(const char*, const Status*, int, Place...),
         const Walk& call) {
  using Visit = Callback<int(const char*, const Status*, int, Place...)>;
  if (!may_be_served(path)) return call(path, visit);
  return with_target(AT_FDCWD, path, [&](const Target& target) {
    if (!target.was_renamed()) return call(target.path(), visit);
    return Visit::during(visit, [&] {
      return call(target.path(),
                  [](const char* name, const Status* status, int kind, Place... place) {
                    const int skipped = static_cast<int>(fabric_folder().size());
                    if (kind == FTW_F) show_if_node(name + skipped, const_cast<Status*>(status));
                    ((place->base -= skipped), ...);
                    const int result = Visit::get()(name + skipped, status, kind, place...);
                    ((place->base += skipped), ...);
                    return result;
                  });
    });
  });
}

// fts keeps no state of ours, so a root that we renamed is marked by a doubled slash. Gives the
// length of what comes before the kernel's name, or 0.
size_t renamed_part(const char* path) {
  const std::string_view folder = fabric_folder();
  const bool is_renamed = !folder.empty() &&
                          std::strncmp(path, folder.data(), folder.size()) == 0 &&
                          std::strncmp(path + folder.size(), "//", 2) == 0;
  return is_renamed ? folder.size() + 1 : 0;
}

char* renamed_root(const char* path) {
  if (!may_be_served(path)) return nullptr;
  return with_target(AT_FDCWD, path, [](const Target& target) {
    const std::string_view folder = fabric_folder();
    char marked[PATH_MAX]{};
    const bool fits = target.was_renamed() && append(marked, folder) && append(marked, "/") &&
                      append(marked, target.path() + folder.size());
    return fits ? strdup(marked) : nullptr;
  });
}

template <class Open>
auto open_tree(char* const* roots, const Open& open) {
  size_t count = 0;
  bool any = false;
  for (; roots[count] != nullptr; ++count) any = any || may_be_served(roots[count]);
  auto** const given = any ? static_cast<char**>(std::calloc(count + 1, sizeof(char*))) : nullptr;
  if (given == nullptr) return open(roots);
  for (size_t index = 0; index < count; ++index) {
    char* const renamed = renamed_root(roots[index]);
    given[index] = renamed != nullptr ? renamed : roots[index];
  }
  auto* const tree = open(given);
  for (size_t index = 0; index < count; ++index) {
    if (given[index] != roots[index]) std::free(given[index]);
  }
  std::free(static_cast<void*>(given));
  return tree;
}

// The current entry shows the program the kernel's name, and libc the stand-in's.
template <class Tree, class Step>
auto step_tree(Tree* tree, const Step& step) {
  if (const size_t part = renamed_part(tree->fts_path);
      part != 0 && tree->fts_cur != nullptr && tree->fts_cur->fts_path == tree->fts_path + part) {
    tree->fts_cur->fts_path -= part;
    tree->fts_cur->fts_pathlen += part;
  }
  auto* const result = step();
  const size_t part = renamed_part(tree->fts_path);
  auto* const entry = tree->fts_cur;
  if (part == 0 || entry == nullptr) return result;
  entry->fts_path += part;
  entry->fts_pathlen -= part;
  const bool has_status = entry->fts_info == FTS_F && (tree->fts_options & FTS_NOSTAT) == 0;
  if (has_status && show_if_node(entry->fts_path, entry->fts_statp)) entry->fts_info = FTS_DEFAULT;
  return result;
}

}  // namespace

#define SV_WALK_FAMILY(size)                                                                      \
  using Filter##size = int(const dirent##size*);                                                  \
  SV_INTERPOSE(dirent##size*, readdir##size, DIR* folder) {                                       \
    return amend_entry(folder, next_readdir##size()(folder));                                     \
  }                                                                                               \
  SV_INTERPOSE(int, scandir##size, const char* path, void* list, Filter##size* filter,            \
               void* order) {                                                                     \
    return scan(AT_FDCWD, path, filter, [&](const char* real, Filter##size* ours) {               \
      return next_scandir##size()(real, list, ours, order);                                       \
    });                                                                                           \
  }                                                                                               \
  SV_INTERPOSE(int, scandirat##size, int folder, const char* path, void* list,                    \
               Filter##size* filter, void* order) {                                               \
    return scan(folder, path, filter, [&](const char* real, Filter##size* ours) {                 \
      return next_scandirat##size()(folder, real, list, ours, order);                             \
    });                                                                                           \
  }                                                                                               \
  SV_INTERPOSE(int, ftw##size, const char* path, __ftw##size##_func_t visit, int most) {          \
    return walk(path, visit, [&](const char* real, __ftw##size##_func_t ours) {                   \
      return next_ftw##size()(real, ours, most);                                                  \
    });                                                                                           \
  }                                                                                               \
  SV_INTERPOSE(int, nftw##size, const char* path, __nftw##size##_func_t visit, int most,          \
               int flags) {                                                                       \
    return walk(path, visit, [&](const char* real, __nftw##size##_func_t ours) {                  \
      return next_nftw##size()(real, ours, most, flags);                                          \
    });                                                                                           \
  }                                                                                               \
  SV_INTERPOSE(FTS##size*, fts##size##_open, char* const* roots, int options, void* order) {      \
    return open_tree(                                                                             \
        roots, [&](char* const* real) { return next_fts##size##_open()(real, options, order); }); \
  }                                                                                               \
  SV_INTERPOSE(FTSENT##size*, fts##size##_read, FTS##size* tree) {                                \
    return step_tree(tree, [&] { return next_fts##size##_read()(tree); });                        \
  }                                                                                               \
  SV_INTERPOSE(FTSENT##size*, fts##size##_children, FTS##size* tree, int options) {               \
    return step_tree(tree, [&] { return next_fts##size##_children()(tree, options); });           \
  }
SV_WALK_FAMILY()
SV_WALK_FAMILY(64)

}  // namespace sv::preload
