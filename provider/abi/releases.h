// The releases of rdma-core whose private layouts are known.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace sv::provider::abi {

inline constexpr int kOldestRelease = 34;
inline constexpr int kNewestRelease = 65;

// The number in the names of providers' files and private symbols: the last release to change it.
constexpr int private_abi_of(int release) {
  for (const int number : {65, 64, 59, 57}) {
    if (release >= number) return number;
  }
  return kOldestRelease;
}

// How many pointers struct verbs_context has gained at its front since release 34.
constexpr size_t context_growth(int release) {
  return release >= 64 ? 6 : release >= 62 ? 4 : release >= 59 ? 3 : 0;
}

// And how many struct ibv_qp_ex has gained at its end.
constexpr size_t qp_ex_growth(int release) { return release >= 45 ? 2 : release >= 44 ? 1 : 0; }

// 44 for ".../libibverbs.so.1.14.44.0".
inline std::optional<int> release_in_name(std::string_view path) {
  constexpr std::string_view kSoname = ".so.1.";
  const size_t soname = path.rfind(kSoname);
  if (soname == std::string_view::npos) return std::nullopt;
  const size_t dot = path.find('.', soname + kSoname.size());
  if (dot == std::string_view::npos || path.find('/', soname) != std::string_view::npos) {
    return std::nullopt;
  }
  int release = 0;
  const auto parsed = std::from_chars(path.data() + dot + 1, path.data() + path.size(), release);
  return parsed.ec == std::errc() ? std::optional(release) : std::nullopt;
}

// Why the libibverbs whose real file is `path` cannot be served; empty if it can.
inline std::string refusal_of(const std::string& path) {
  const std::optional<int> release = release_in_name(path);
  if (!release) {
    return "cannot tell which rdma-core " + path +
           " is from: it must be, or link to, a file with the name that rdma-core gave it, such as"
           " libibverbs.so.1.14.44.0";
  }
  if (*release >= kOldestRelease && *release <= kNewestRelease) return {};
  return path + " is from rdma-core " + std::to_string(*release) +
         ", but this shadowverbs knows the private layouts of " + std::to_string(kOldestRelease) +
         " to " + std::to_string(kNewestRelease) + " only: use " +
         (*release > kNewestRelease ? "a newer shadowverbs, or an older" : "a newer") +
         " rdma-core";
}

}  // namespace sv::provider::abi
