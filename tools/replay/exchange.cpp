#include "tools/replay/exchange.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tools/cli/error.h"

namespace sv::tools::replay {
namespace {

constexpr const char* kVariable = "SHADOWVERBS_REPLAY_EXCHANGE";
constexpr char kVerdictMark = '\0';

}  // namespace

Exchange Exchange::offer(const std::string& scenario) {
  Exchange exchange(memfd_create("scenario", 0));
  if (!exchange.file_) throw system_error("cannot make a file in memory");
  exchange.put(scenario);
  return exchange;
}

Setting Exchange::setting() const { return {kVariable, std::to_string(file_.get())}; }

std::optional<Outcome> Exchange::answer() const {
  const std::string answer = text();
  if (answer.size() < 2 || answer[0] != kVerdictMark) return std::nullopt;
  return Outcome{.verdict = static_cast<Verdict>(answer[1]), .message = answer.substr(2)};
}

std::optional<Exchange> Exchange::inherit() {
  const char* descriptor = std::getenv(kVariable);
  if (descriptor == nullptr) return std::nullopt;
  return Exchange(std::stoi(descriptor));
}

std::string Exchange::text() const {
  std::string text(std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), 0), 0));
  return text;
}

void Exchange::give_answer(const Outcome& outcome) const {
  put(std::string{kVerdictMark, static_cast<char>(outcome.verdict)} + outcome.message);
}

void Exchange::put(const std::string& text) const {
  if (ftruncate(file_.get(), 0) != 0 ||
      pwrite(file_.get(), text.data(), text.size(), 0) != static_cast<ssize_t>(text.size())) {
    throw system_error("cannot pass the scenario on");
  }
}

}  // namespace sv::tools::replay
