// Which paths the fabric's folder serves, and under what name.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <climits>
#include <string_view>

namespace sv::preload {

// As the environment named it when the program started; empty if it did not.
std::string_view fabric_folder();
inline bool has_fabric() { return !fabric_folder().empty(); }

// To a buffer that began zeroed. False if it does not fit.
bool append(char (&buffer)[PATH_MAX], std::string_view text);

// Cheap, and false for nearly all paths that are not ours.
bool may_be_served(const char* path);

// A path as the program gave it, and the file that stands in for it.
class Target {
 public:
  Target(int folder, const char* path);

  const char* path() const { return path_; }  // to be used with the same `folder`
  bool was_renamed() const { return renamed_; }
  dev_t node() const;                            // 0 unless it is a device node
  bool is_under(std::string_view folder) const;  // whether it is a stand-in, in "/sys/" or "/dev/"
  bool is_gid_attribute() const;
  void refresh() const;

 private:
  const char* path_;
  const char* inside_ = nullptr;  // the part after the host's folder
  bool renamed_ = false;
  char buffer_[PATH_MAX];
};

// A node's stand-in is an empty file.
inline constexpr mode_t kNodeMode = S_IFCHR | 0666;

template <class Status>
void show_as_node(Status* status, dev_t number) {
  status->st_mode = kNodeMode;
  status->st_rdev = number;
}

// Turns the name of a stand-in back into the kernel's.
void restore_name(char* path);

// Apart, so that only calls on our paths have a Target on their stack.
template <class Call>
__attribute__((noinline)) auto with_target(int folder, const char* path, const Call& call) {
  return call(Target(folder, path));
}

// Calls `call` with the path that stands in for `path`, or with `path` itself.
template <class Call>
auto redirect(int folder, const char* path, const Call& call) {
  if (!may_be_served(path)) return call(path);
  return with_target(folder, path, [&](const Target& target) { return call(target.path()); });
}

}  // namespace sv::preload
