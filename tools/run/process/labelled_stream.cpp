#include "tools/run/process/labelled_stream.h"

#include <fcntl.h>

#include <array>

#include "tools/cli/error.h"

namespace sv::tools {
namespace {

constexpr size_t kPipeSize = 64 << 10;  // also the length at which a line is broken

}  // namespace

LabelledStream::LabelledStream(const std::string& label, int destination, Outlet& outlet)
    : prefix_("[" + label + "] "), destination_(destination), outlet_(outlet) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("cannot make a pipe");
  source_ = sim::os::Descriptor(ends[0]);
  input_ = sim::os::Descriptor(ends[1]);
  fcntl(source_.get(), F_SETFL, O_NONBLOCK);
}

void LabelledStream::copy_available() {
  if (!outlet_.is_backed_up()) copy();
}

void LabelledStream::copy() {
  if (!source_) return;
  std::array<char, kPipeSize> bytes;
  const ssize_t count = read(source_.get(), bytes.data(), bytes.size());
  if (count == 0) source_ = {};
  if (count > 0) pending_.append(bytes.data(), count);
  const size_t whole_lines = pending_.rfind('\n') + 1;
  emit(!source_ || pending_.size() - whole_lines >= kPipeSize ? pending_.size() : whole_lines);
}

void LabelledStream::finish() {
  copy();
  emit(pending_.size());
}

void LabelledStream::emit(size_t length) {
  std::string text;
  for (std::string_view rest(pending_.data(), length); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    text.append(prefix_).append(line) += '\n';
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  pending_.erase(0, length);
  outlet_.put(destination_, text);
  // If our reader has gone, the writer must learn of it as it would without us.
  if (outlet_.is_broken(destination_)) source_ = {};
}

}  // namespace sv::tools
