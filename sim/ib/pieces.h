// Lists of pieces of memory. A piece with a null base stands for bytes that are thrown away.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <cstring>
#include <span>

#include "sim/config/config.h"
#include "sim/os/mappings.h"

namespace sv::sim {

using Pieces =
    boost::container::static_vector<iovec, kMaxSges + 3>;  // a GRH, a guard and a last byte
using PieceList = std::span<const iovec>;

inline PieceList list(const Pieces& pieces) { return {pieces.data(), pieces.size()}; }

inline iovec piece(const void* base, size_t length) { return {const_cast<void*>(base), length}; }

inline iovec part(const iovec& whole, size_t offset, size_t length) {
  return {whole.iov_base == nullptr ? nullptr : static_cast<std::byte*>(whole.iov_base) + offset,
          length};
}

inline void slice(PieceList pieces, size_t offset, size_t length, Pieces& result) {
  for (const iovec& whole : pieces) {
    if (length == 0) return;
    if (offset >= whole.iov_len) {
      offset -= whole.iov_len;
      continue;
    }
    const size_t taken = std::min(length, whole.iov_len - offset);
    result.push_back(part(whole, offset, taken));
    length -= taken;
    offset = 0;
  }
}

// Walks two lists of one total length in step, leaving out what either throws away.
// Stops at the first call that gives false.
template <class Visitor>
bool for_each_pair(PieceList first, PieceList second, Visitor visit) {
  size_t first_done = 0;
  size_t second_done = 0;
  while (!first.empty() && !second.empty()) {
    const size_t length = std::min(first[0].iov_len - first_done, second[0].iov_len - second_done);
    const iovec left = part(first[0], first_done, length);
    const iovec right = part(second[0], second_done, length);
    if (left.iov_base != nullptr && right.iov_base != nullptr && !visit(left, right)) return false;
    if ((first_done += length) == first[0].iov_len) first = first.subspan(1), first_done = 0;
    if ((second_done += length) == second[0].iov_len) second = second.subspan(1), second_done = 0;
  }
  return true;
}

// The rest are within this process.

inline bool is_accessible(PieceList pieces, bool writing) {
  return std::ranges::all_of(pieces, [&](const iovec& each) {
    return each.iov_base == nullptr ||
           os::is_accessible(reinterpret_cast<uint64_t>(each.iov_base), each.iov_len, writing);
  });
}

inline void copy_pieces(PieceList from, PieceList to) {
  for_each_pair(from, to, [](const iovec& source, const iovec& target) {
    std::memmove(target.iov_base, source.iov_base, source.iov_len);
    return true;
  });
}

inline void gather(PieceList from, std::span<std::byte> to) {
  const iovec target = piece(to.data(), to.size());
  copy_pieces(from, {&target, 1});
}

inline void scatter(std::span<const std::byte> from, PieceList to) {
  const iovec source = piece(from.data(), from.size());
  copy_pieces({&source, 1}, to);
}

}  // namespace sv::sim
