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

}  // namespace
}  // namespace sv::test
