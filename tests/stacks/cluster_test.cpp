// Stacks that span hosts, each from one command line.
#include <doctest/doctest.h>

#include <filesystem>

#include "cluster/lab.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("cluster");

const Words kFourByTwo{"--hosts", "4", "--nics", "2", "--profile", "roce-dual"};

void check_ranks(const std::string& output) {
  CAPTURE(output);
  for (const std::string rank : {"0", "1", "2", "3"}) {
    CHECK(output.find("rank " + rank + " of 4: 0 wrong") != std::string::npos);
  }
}

// Of those that have received more than 1 MiB.
constexpr const char* kCountBusyNics = R"sh(
  echo busy $(for host in $(cat $SHADOWVERBS_HOSTFILE); do
    on $host 'cat /sys/class/infiniband/*/ports/1/counters/port_rcv_data'
  done | awk '$1 > 262144' | wc -l))sh";

TEST_CASE("Open MPI over UCX uses all eight NICs of four hosts") {
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  const std::string output = output_in(
      kFourByTwo,
      R"(mpirun --allow-run-as-root --hostfile $SHADOWVERBS_HOSTFILE --mca plm_rsh_agent $SHADOWVERBS_SSH \
        --map-by node --bind-to none -np 4 --mca pml ucx --mca btl self --mca pml_ucx_tls any \
        --mca pml_ucx_devices any --mca mpi_yield_when_idle 1 -x UCX_TLS=rc_verbs,ud_verbs:aux,self )" +
          build_path("tests/stacks/mpi_collectives") + kCountBusyNics);
  check_ranks(output);
  CHECK(output.ends_with("busy 8\n"));
}

TEST_CASE("MPICH's launcher puts a rank on each host") {
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  CHECK(
      output_in(
          kFourByTwo,
          R"(mpiexec.hydra -genvnone -f $SHADOWVERBS_HOSTFILE -launcher ssh -launcher-exec $SHADOWVERBS_SSH \
    -n 4 sh -c 'echo $PMI_RANK $MPI_LOCALNRANKS $(uname -n) $SHADOWVERBS_HOST' | sort)") ==
      "0 1 node1 node1\n1 1 node2 node2\n2 1 node3 node3\n3 1 node4 node4\n");
}

TEST_CASE("fi_info lists every NIC") {
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  CHECK(output_in({"--hosts", "2", "--nics", "3", "--profile", "roce-dual"},
                  "fi_info -p verbs -t FI_EP_MSG | grep -o 'domain: shadow.$' | sort -u") ==
        "domain: shadow0\ndomain: shadow1\ndomain: shadow2\n");
}

TEST_CASE("Gloo sums among four hosts") {
  const std::string program = build_path("tests/stacks/gloo_allreduce");
  SKIP_UNLESS(std::filesystem::exists(program), "Gloo");
  const TempFolder folder;
  check_ranks(output_in({"--hosts", "4"}, "for rank in 0 1 2 3; do on node$((rank + 1)) " +
                                              program + " " + folder.path() +
                                              " $rank 4 & done; wait"));
}

TEST_CASE("Ceph keeps its data through the crash of a host") {
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  SKIP_UNLESS(is_installed("ceph-osd"), "Ceph");
  const TempFolder folder;
  const Result result = run(
      on_device({source_path("tests/stacks/ceph.sh"), folder.path()},
                {"--hosts", "4", "--profile", "roce-dual", "--timeout", "240"}),
      {.timeout = std::chrono::seconds(300), .environment = {"SHADOWVERBS=" + shadowverbs_path()}});
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.printed("the object has outlived osd."));
}

TEST_CASE("UCP fails over when a rail is cut") {
  const std::string program = build_path("tests/stacks/ucp_failover");
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  SKIP_UNLESS(std::filesystem::exists(program), "UCX with fail-over");
  const TempFolder folder;
  const std::string command = program + " " + folder.path();
  const Result result =
      run(on_device({"sh", "-c", command + " source"},
                    {"--trace", "rail-down", "--profile", "roce-dual", "--timeout", "60",
                     "--wait-for", "nothing", "--server", command + " target"}),
          {.environment = {"UCX_TLS=rc_verbs,ud_verbs:aux", "UCX_MAX_RMA_RAILS=2"}});
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.printed("200 blocks, 0 wrong"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::test
