// The releases of rdma-core whose private layouts are known.
#pragma once

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace sv::provider::abi {

inline constexpr int kOldestRelease = 34;
inline constexpr int kNewestRelease = 65;

// Whether a later release is to be taken for the newest that is known.
inline bool tries_newest_layout() {
  const char* const value = std::getenv("SHADOWVERBS_TRY_NEWEST_LAYOUT");
  return value != nullptr && std::string_view(value) == "1";
}

inline constexpr const char* kStaticLibraryRefusal =
    "has libibverbs linked in statically, and that loads no provider; link it with libibverbs.so";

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
  const bool is_newer = *release > kNewestRelease;
  if (is_newer && tries_newest_layout()) return {};
  const char* const remedy = is_newer ? "a newer shadowverbs or an older rdma-core, or set "
                                        "SHADOWVERBS_TRY_NEWEST_LAYOUT=1 to try the newest of them"
                                      : "a newer rdma-core";
  return path + " is from rdma-core " + std::to_string(*release) +
         ", but this shadowverbs knows the private layouts of " + std::to_string(kOldestRelease) +
         " to " + std::to_string(kNewestRelease) + " only: use " + remedy;
}

}  // namespace sv::provider::abi
