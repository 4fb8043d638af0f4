// The ways in which the device is kinder than an adapter. Each lets programs pass that win a race
// on real hardware only because it is slow, and so hides that race. All are on by default.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sv::sim {

enum class Allowance : uint8_t {
  late_receive,
  quick_reuse,
  late_listener,
  slow_reader,
  made_up_qp_numbers,
  instant_resolution,
};

struct AllowanceInfo {
  std::string_view key;
  std::string_view help;
};

inline constexpr auto kAllowances = std::to_array<AllowanceInfo>({
    {"late_receive", "A UD or UC message that finds no receive waits up to a second for one."},
    {"quick_reuse", "--check takes a buffer that it found mapped 700 ns ago to be mapped still."},
    {"late_listener", "A connection request that comes early waits up to 500 ms for rdma_listen."},
    {"slow_reader", "Closing a CM channel or destroying an id waits for the thread that reads it."},
    {"made_up_qp_numbers", "Connections may share a QP number that is no QP's."},
    {"instant_resolution", "Addresses, routes and multicast joins are resolved inside the call."},
});
static_assert(kAllowances.size() == static_cast<size_t>(Allowance::instant_resolution) + 1);

using Allowances = std::array<bool, kAllowances.size()>;

inline constexpr Allowances kAllAllowances = [] {
  Allowances all{};
  all.fill(true);
  return all;
}();

}  // namespace sv::sim
