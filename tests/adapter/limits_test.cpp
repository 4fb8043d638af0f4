#include <unistd.h>

#include "subjects.h"

namespace sv::test {
namespace {

TEST_CASE("each adapter's profile advertises its limits, and keeps to them") {
  for (const auto& [profile, sizes] :
       {std::pair{"default", "SGEs 32/32/32, inline 1024, atomics, SRQs"},
        {"bnxt_re", "SGEs 6/6/6, inline 96, atomics, SRQs"},
        {"irdma", "SGEs 13/13/13, inline 101, no atomics, no SRQs"},
        {"hns", "SGEs 32/32/32, inline 32, atomics, SRQs"}}) {
    expect(subject({"limits", "sizes"}, {"--profile", profile}), 0, sizes);
  }
  // The subject connects its QPs by hand, which iWARP does not allow.
  expect(subject({"limits", "sizes"}, {"--trace", R"({"version": 1, "devices": [
    {"profile": "erdma", "transport": "infiniband"}]})"}),
         0, "SGEs 6/1/1, inline 96, atomics, no SRQs");
}

TEST_CASE("a path_mtu above the port's is refused by the drivers that do, and is a finding") {
  for (const char* profile : {"bnxt_re", "hns"})
    expect(subject({"habits", "refuse_large_path_mtu"}, {"--profile", profile}), 1,
           "active MTU is 1024");
  expect(subject({"habits", "refuse_large_path_mtu"}, {"--profile", "roce", "--check"}), 66,
         "finding limit-exceeded");
}

TEST_CASE("locked memory is counted as Linux counts it, against a size or RLIMIT_MEMLOCK") {
  expect(subject({"limits", "memlock"},
                 with(R"("memlock": )" + std::to_string(128 * getpagesize()), "limits")),
         0);
  expect(subject({"limits", "rlimit"}, with(R"("memlock": "rlimit")", "limits")), 0);
  expect(subject({"limits", "rlimit"}), 1, "not so");
}

TEST_CASE("the order of a message's bytes is never promised") {
  for (const char* profile : {"default", "strict", "mlx5"})
    expect(subject({"limits", "order_is_not_promised"}, {"--profile", profile}), 0);
}

}  // namespace
}  // namespace sv::test
