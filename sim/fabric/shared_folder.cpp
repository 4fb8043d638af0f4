#include "sim/fabric/shared_folder.h"

#include <fcntl.h>

#include "sim/os/text.h"

namespace sv::sim {

// A forked child opens its own through its parent's.
SharedFolder::Hold::Hold(const SharedFolder& folder)
    : folder_(folder), file_(folder.open(".", O_PATH | O_DIRECTORY)) {
  if (!file_.is_intact()) return;
  folder.identity_ = os::identity_of(file_.get());
  folder.held_ = file_.get();
}

SharedFolder::Hold::~Hold() {
  int own = file_.get();
  folder_.held_.compare_exchange_strong(own, -1);
}

SharedFolder::Place SharedFolder::place_of(std::string_view name) const {
  const int held = held_;
  if (held >= 0 && os::identity_of(held) == identity_) return {held, std::string(name)};
  return {AT_FDCWD, concat(path_, "/", name)};
}

os::Descriptor SharedFolder::open(std::string_view name, int flags) const {
  if ((flags & O_CREAT) != 0) make(name, S_IFREG);
  const Place place = place_of(name);
  return os::Descriptor(
      os::call(SYS_openat, place.folder, place.name.c_str(), (flags & ~O_CREAT) | O_CLOEXEC));
}

long SharedFolder::make(std::string_view name, mode_t type) const {
  const Place place = place_of(name);
  const long made = os::call(SYS_mknodat, place.folder, place.name.c_str(), type | 0666, 0);
  return made != 0 ? made : os::call(SYS_fchmodat, place.folder, place.name.c_str(), 0666);
}

void SharedFolder::remove(std::string_view name) const {
  const Place place = place_of(name);
  os::call(SYS_unlinkat, place.folder, place.name.c_str(), 0);
}

}  // namespace sv::sim
