#include "tools/report/collect/origin.h"

#include "sim/log/lives.h"
#include "sim/os/system.h"

namespace sv::tools {

Who who_is(const sim::LifeRecord& life) {
  return {life.order, std::string(life.program.view()), 0,
          life.rank ? std::to_string(*life.rank) : "", std::string(life.host.view())};
}

Origin::Origin(const sim::Fabric& shared)
    : fabric(shared),
      start(shared.now()),
      first_life(shared.header().lives),
      run(static_cast<uint32_t>(sim::os::random_bits()) | 1) {}

Who Origin::who(sim::Subject subject) const {
  Who found{subject.process};
  sim::for_each_life(fabric, 0, [&](const sim::LifeRecord& life) {
    if (subject.process != 0 && life.order == subject.process) found = who_is(life);
  });
  found.qp = subject.qp;
  return found;
}

std::vector<const sim::LifeRecord*> Origin::lives() const {
  std::vector<const sim::LifeRecord*> own;
  sim::for_each_life(fabric, first_life, [&](const sim::LifeRecord& life) {
    if (life.runs[0] == 0 || std::ranges::count(life.runs, run) != 0) own.push_back(&life);
  });
  return own;
}

}  // namespace sv::tools
