#include "sim/config/freedoms.h"

#include "subjects.h"
#include "tools/trace/format/devices.h"

namespace sv::test {
namespace {

TEST_CASE("strict takes each freedom that is borne, and breaks no custom") {
  const sim::Behaviour strict =
      tools::load_profile(source_path("traces/profiles/strict.json")).device.behaviour;
  for (const sim::Freedom& freedom : sim::kFreedoms) {
    CAPTURE(std::string(freedom.key));
    CHECK(strict.*freedom.is_taken == (freedom.sort == sim::Sort::borne));
    CHECK_FALSE(sim::Behaviour{}.*freedom.is_taken);
  }
}

TEST_CASE("chaos draws each freedom that is borne for some seeds, and random draws none") {
  constexpr int kSeeds = 32;
  for (const sim::Freedom& freedom : sim::kFreedoms) {
    CAPTURE(std::string(freedom.key));
    const auto seeds_that_take_it = [&](sim::Schedule schedule) {
      int count = 0;
      for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
        const sim::FabricConfig config = sim::with_drawn_freedoms({seed, schedule});
        count += config.devices[0].behaviour.*freedom.is_taken ? 1 : 0;
      }
      return count;
    };
    CHECK(seeds_that_take_it(sim::Schedule::random) == 0);
    CHECK(seeds_that_take_it(sim::Schedule::chaos) < kSeeds);
    CHECK((seeds_that_take_it(sim::Schedule::chaos) > 0) == (freedom.sort == sim::Sort::borne));
  }
}

TEST_CASE("a program that leans on a habit passes by default, and fails under its freedom") {
  const auto device = [](const std::string& freedom, const char* value) {
    return Words{"--trace", R"({"version": 1, "devices": [{"mtu": 1024, "behaviour": {")" +
                                freedom + "\": " + value + "}}]}"};
  };
  const auto check = [&](const std::string& name, const std::string& freedom) {
    expect(subject({"habits", name}, device(freedom, "false")), 0);
    expect(subject({"habits", name}, device(freedom, "true")), 1);
    expect(subject({"habits", name, "nearly"}, device(freedom, "true")), 0);
  };
  for (const char* name :
       {"refuse_large_path_mtu", "refuse_unknown_rates", "refuse_uc_on_srq", "poison_receives",
        "reuse_qp_numbers", "reuse_keys", "short_polls", "empty_events", "busy_polls"}) {
    check(name, name);
  }
  for (const char* name : {"length_of_a_write", "absent_immediate", "source_qp", "absent_grh"})
    check(name, "poison_undefined");
}

TEST_CASE("a failure says which freedom the device has taken") {
  for (const std::string name : {"short_polls", "empty_events", "busy_polls"})
    expect(subject({"habits", name}, taking(name)), 1, "an adapter may do that (" + name + ")");
}

TEST_CASE("a failure under a broken custom says that it may rest on that") {
  expect(subject({"habits", "poison_receives"}, taking("poison_receives")), 1,
         "may rest on poison_receives");
}

}  // namespace
}  // namespace sv::test
