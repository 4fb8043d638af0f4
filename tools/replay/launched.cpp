// The side of the process that launch() has started.
#include "sim/os/text.h"
#include "tools/replay/exchange.h"
#include "tools/replay/launch.h"
#include "tools/replay/player/player.h"

namespace sv::tools::replay {
namespace {

using sim::concat;

Outcome play_here(const Document& document, const PlayOptions& options) {
  try {
    const auto world = options.device ? real_world(*options.device) : simulated_world();
    const auto difference =
        play_scenario(read_scenario(document, options).steps, *world, options.gid_index);
    if (!difference) return {};
    return {.verdict = Verdict::failed,
            .message = concat(difference->place, ": ", difference->subject, "\n  expected: ",
                              difference->expected, "\n  actual:   ", difference->actual)};
  } catch (const std::exception& failure) {
    return {.verdict = Verdict::error, .message = failure.what()};
  }
}

}  // namespace

bool play_if_launched(const std::string& source, const PlayOptions& options) {
  const std::optional<Exchange> exchange = Exchange::inherit();
  if (exchange) exchange->give_answer(play_here({source, exchange->text()}, options));
  return exchange.has_value();
}

}  // namespace sv::tools::replay
