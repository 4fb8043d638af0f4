// The stacks that run on iWARP, on the paths that they take only there.
#include <doctest/doctest.h>

#include "stack.h"

namespace sv::test {
namespace {

const Words kIwarp{"--profile", "iwarp"};

TEST_SUITE_BEGIN("iwarp");

TEST_CASE("rping on iWARP") {
  const std::string common = " -V -C 50 -S 16384 -p {port} -a 127.0.0.1";
  check_job({.server = "rping -s" + common,
             .client = "rping -c" + common,
             .options = kIwarp,
             .true_findings = {"send-buffer-changed"}},
            2 * 50 * 16384);
}

TEST_CASE("perftest with -R on iWARP") {
  for (const std::string program :
       {"ib_send_bw", "ib_write_bw", "ib_read_bw", "ib_send_lat", "ib_write_lat", "ib_read_lat"}) {
    const std::string command = program + " -R -F -n 50 -s 4096 -p {port}";
    Job job{command, command + " 127.0.0.1", kIwarp};
    if (program == "ib_send_bw") job.true_findings = {"send-buffer-changed"};
    check_job(job, 50 * 4096);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::test
