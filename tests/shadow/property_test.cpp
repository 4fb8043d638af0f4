#include <doctest/doctest.h>
#include <rapidcheck.h>

#include "model.h"

namespace sv::shadow {
namespace {

enum class Action : uint8_t {
  post_send,
  post_receive,
  finish_sends,
  fail_send,
  receive,
  enter_error,
  leave_send_error,
  reset,
  repeat_cqe,
  poll,
};

// An action, its QP, a number and a flag.
using Step = std::tuple<Action, uint32_t, uint32_t, bool>;

std::ostream& operator<<(std::ostream& out, Action action) {
  return out << "action " << static_cast<int>(action);
}

rc::Gen<uint32_t> below(uint32_t limit) {
  return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, limit));
}

rc::Gen<std::vector<Step>> scripts() {
  const auto actions = rc::gen::weightedElement<Action>({{30, Action::post_send},
                                                         {12, Action::post_receive},
                                                         {10, Action::finish_sends},
                                                         {2, Action::fail_send},
                                                         {8, Action::receive},
                                                         {1, Action::enter_error},
                                                         {4, Action::leave_send_error},
                                                         {3, Action::reset},
                                                         {3, Action::repeat_cqe},
                                                         {10, Action::poll}});
  return rc::gen::container<std::vector<Step>>(
      rc::gen::tuple(actions, below(Model::kQps), below(8), rc::gen::arbitrary<bool>()));
}

// Gives all that was polled. Each poll of the script is made in calls of at most `slice`.
std::vector<Seen> play(const std::vector<Step>& script, uint32_t lead, uint32_t slice) {
  Model model(lead);
  std::vector<Seen> seen;
  const auto poll = [&](uint32_t budget) {
    do {
      const std::vector<Seen> more = model.poll(std::min(budget, slice));
      if (more.empty()) break;
      seen.insert(seen.end(), more.begin(), more.end());
      budget -= more.size();
    } while (budget != 0);
  };
  for (const auto& [action, qp, number, flag] : script) {
    switch (action) {  // clang-format off
      case Action::post_send:        model.post_send(qp, number % 4, flag); break;
      case Action::post_receive:     model.post_receive(qp); break;
      case Action::finish_sends:     model.finish_sends(qp, number + 1, flag); break;
      case Action::fail_send:        model.fail_send(qp, number); break;
      case Action::receive:          model.receive(qp, number, flag && number == 7); break;
      case Action::enter_error:      model.enter_error(qp); break;
      case Action::leave_send_error: model.leave_send_error(qp); break;
      case Action::reset:            model.reset(qp, flag); break;
      case Action::repeat_cqe:       model.repeat_cqe(number); break;
      case Action::poll:             poll(number); break;
    }  // clang-format on
  }
  poll(UINT32_MAX);
  model.check_nothing_is_left();
  return seen;
}

template <class Property>
bool holds(Property property) {
  setenv("RC_PARAMS", "seed=1 max_success=500 max_size=400", /*overwrite=*/0);
  return rc::check(property);
}

TEST_CASE("each WR completes as the model says: once, in order, and none is lost") {
  CHECK(holds([] { play(*scripts(), *below(24), UINT32_MAX); }));
}

TEST_CASE("what is polled does not depend on the budgets") {
  CHECK(holds([] {
    const std::vector<Step> script = *scripts();
    const uint32_t lead = *below(24);
    RC_ASSERT(play(script, lead, *below(3) + 1) == play(script, lead, UINT32_MAX));
  }));
}

}  // namespace
}  // namespace sv::shadow
