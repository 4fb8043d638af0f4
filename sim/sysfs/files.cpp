#include "sim/sysfs/files.h"

#include <fcntl.h>

#include <filesystem>

#include "sim/os/error.h"
#include "sim/os/system.h"

namespace sv::sim::sysfs {
namespace {

void make_folders_above(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == 0 || slash == std::string::npos) return;
  const std::string folder = path.substr(0, slash);
  if (os::call(SYS_mkdirat, AT_FDCWD, folder.c_str(), 0755) != -ENOENT) return;
  make_folders_above(folder);
  os::call(SYS_mkdirat, AT_FDCWD, folder.c_str(), 0755);
}

template <class Make>
void make(const std::string& path, const Make& attempt) {
  long result = attempt();
  if (result == -ENOENT) {
    make_folders_above(path);
    result = attempt();
  }
  if (result >= 0 || result == -EEXIST) return;
  const int error = static_cast<int>(-result);
  refuse(error, "cannot write ", path, ": ", os::describe(error));
}

}  // namespace

void write_file(const std::string& path, std::string_view contents, mode_t mode) {
  make(path, [&] {
    const os::Descriptor file(os::call(SYS_openat, AT_FDCWD, path.c_str(),
                                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    return file ? os::call(SYS_write, file.get(), contents.data(), contents.size()) : -file.error();
  });
}

void TreeWriter::write(const std::string& path, const std::string& contents) {
  const std::string whole = root_ + path;
  const auto [first, is_new] = first_with_.try_emplace(contents, whole);
  if (is_new) return write_file(whole, contents);
  make(whole, [&, &first = first] {
    return os::call(SYS_linkat, AT_FDCWD, first->second.c_str(), AT_FDCWD, whole.c_str(), 0);
  });
}

void TreeWriter::write_all(const std::string& folder, const Attributes& attributes) {
  for (const auto& [name, text] : attributes)
    write(concat(folder, "/", name), text.empty() ? text : text + "\n");
}

void TreeWriter::link(const std::string& path, const std::string& target) const {
  // By way of the target's folder, so that the link's text ends in its name.
  const std::filesystem::path to(target);
  link_out(path, to.parent_path().lexically_relative(std::filesystem::path(path).parent_path()) /
                     to.filename());
}

void TreeWriter::link_out(const std::string& path, const std::string& text) const {
  const std::string whole = root_ + path;
  make(whole, [&] { return os::call(SYS_symlinkat, text.c_str(), AT_FDCWD, whole.c_str()); });
}

}  // namespace sv::sim::sysfs
