// Each way of getting shadowverbs, used from outside the checkout by an unprivileged user.
#include <filesystem>

#include "skip.h"
#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

namespace fs = std::filesystem;

struct Outside {
  // Unprivileged users must be able to read what is put here, and to build beside it.
  void open_up() const { expect({"chmod", "-R", "a+rX", folder.path()}, 0); }

  void check_rping(const std::string& prefix) const {
    open_up();
    const auto rping = [&](const char* trace) {
      return Words{prefix + "/bin/shadowverbs",
                   "run",
                   "--trace",
                   trace,
                   "--server",
                   "rping -s -a 127.0.0.1 -C 3",
                   "--",
                   "rping",
                   "-c",
                   "-a",
                   "127.0.0.1",
                   "-C",
                   "3",
                   "-Vv"};
    };
    expect(rping("slow-network"), 0, "ping data: rdma-ping-2", user);
    const Result rejected = run(rping("connection-rejected"), user);
    INFO(rejected);
    CHECK(rejected.status != 0);
    CHECK(rejected.printed("RDMA_CM_EVENT_REJECTED"));
  }

  void check_consumer(const Words& flags) const {
    fs::copy(source_path("tests/install/consumer"), folder / "consumer");
    open_up();
    Words configure{"cmake", "-S", "consumer", "-B", "built"};
    configure.insert(configure.end(), flags.begin(), flags.end());
    if (is_installed("ninja")) configure.emplace_back("-GNinja");
    REQUIRE(expect(configure, 0, "", user).status == 0);
    REQUIRE(expect({"cmake", "--build", "built", "-j", "2"}, 0, "", user).status == 0);
    expect({"ctest", "--test-dir", "built", "-j", "8", "--output-on-failure"}, 0,
           "0 tests failed out of 12", user);
  }

  std::string make_package(const std::string& generator, const std::string& extension) const {
    expect({"cpack", "-G", generator, "-B", folder / "packages"}, 0, "",
           {.folder = build_path("")});
    for (const auto& entry : fs::directory_iterator(folder / "packages")) {
      if (entry.path().extension() == extension) return entry.path();
    }
    throw std::runtime_error("cpack made no " + extension);
  }

  TempFolder folder;
  Launch user{.timeout = std::chrono::minutes(30),
              .environment = {"HOME=" + folder.path()},
              .folder = folder.path(),
              .unprivileged = true};
};

TEST_CASE_FIXTURE(Outside, "an installed tree works after a move, at an awkward prefix") {
  expect({"cmake", "--install", build_path(""), "--prefix", folder / "first"}, 0);
  const std::string prefix = folder / "moved to: here";
  fs::rename(folder / "first", prefix);
  check_rping(prefix);
  for (const char* file :
       {"man/man1/shadowverbs.1", "bash-completion/completions/shadowverbs",
        "zsh/site-functions/_shadowverbs", "doc/shadowverbs/docs/reference/commands.md"}) {
    CHECK(fs::file_size(prefix + "/share/" + file) > 0);
  }
  // Nothing leads back to the checkout.
  CHECK(expect({"find", prefix, "-lname", "/*"}, 0).out == "");
  const Result maps = expect({prefix + "/bin/shadowverbs", "run", "--", "sh", "-c",
                              "exec 3</dev/infiniband/uverbs0; cat /proc/$$/maps"},
                             0, prefix + "/lib/shadowverbs/libshadowverbs.so", user);
  CHECK(!maps.printed(build_path("")));
}

TEST_CASE_FIXTURE(Outside, "a kept fabric outlasts a move of the installation") {
  expect({"cmake", "--install", build_path(""), "--prefix", folder / "at first"}, 0);
  user.environment.push_back("SHADOWVERBS_TMPDIR=" + folder.path());
  expect({folder / "at first/bin/shadowverbs", "env", "--fabric", "kept"}, 0, "", user);
  fs::rename(folder / "at first", folder / "at last");
  expect({folder / "at last/bin/shadowverbs", "run", "--fabric", "kept", "--", "ibv_devinfo"}, 0,
         "PORT_ACTIVE", user);
}

TEST_CASE_FIXTURE(Outside, "find_package gives shadowverbs_add_test") {
  expect({"cmake", "--install", build_path(""), "--prefix", folder / "prefix"}, 0);
  check_consumer({"-DCMAKE_PREFIX_PATH=" + folder / "prefix"});
}

TEST_CASE_FIXTURE(Outside, "the GitHub Action's step runs a command under a trace") {
  expect({"cmake", "--install", build_path(""), "--prefix", folder / "shadowverbs"}, 0);
  const Launch runner{
      .environment = {"RUNNER_TEMP=" + folder.path(), "GITHUB_PATH=" + folder / "path",
                      "GITHUB_ENV=" + folder / "env", "GITHUB_OUTPUT=" + folder / "out",
                      "INPUT_RUN=ibv_devinfo | grep link_layer", "INPUT_PROFILE=roce",
                      "INPUT_TRACE=registration-fails", "INPUT_CHECK=true"}};
  expect({source_path("tools/dev/action.sh"), "install"}, 0, "", runner);
  CHECK(read_file(folder / "path") == folder / "shadowverbs/bin\n");
  CHECK(expect({source_path("tools/dev/action.sh"), "run"}, 66, "never fired", runner)
            .printed("Ethernet"));
}

TEST_SUITE("slow") {
  TEST_CASE_FIXTURE(Outside, "the .deb") {
    SKIP_UNLESS(is_installed("dpkg-shlibdeps"), "dpkg-shlibdeps");
    const std::string package = make_package("DEB", ".deb");
    const Result depends = expect({"dpkg-deb", "--field", package, "Depends"}, 0, "libibverbs1");
    CHECK(depends.printed("libc6"));
    expect({"dpkg-deb", "--extract", package, folder / "root"}, 0);
    check_rping(folder / "root/usr");
  }

  TEST_CASE_FIXTURE(Outside, "the tarball") {
    const std::string package = make_package("TGZ", ".gz");
    fs::create_directory(folder / "unpacked");
    expect({"tar", "-xf", package, "-C", folder / "unpacked", "--strip-components=1"}, 0);
    check_rping(folder / "unpacked");
  }

  // This is also the build with Clang, and the one that may use no test dependency.
  TEST_CASE_FIXTURE(Outside, "FetchContent from a git URL") {
    SKIP_UNLESS(is_installed("git"), "git");
    fs::create_directory(folder / "source");
    for (const char* part : {"CMakeLists.txt", "shadow", "sim", "provider", "tools", "traces"}) {
      fs::copy(source_path(part), folder / "source/" + part, fs::copy_options::recursive);
    }
    open_up();
    expect(shell("cp -r source repository && cd repository && git init -qb main && git add . && "
                 "git -c user.name=test -c user.email=test@localhost commit -qm Test"),
           0, "", user);
    Words flags{"-DGIT_URL=file://" + folder / "repository",
                "-DCMAKE_DISABLE_FIND_PACKAGE_doctest=ON", "-DSHADOWVERBS_WERROR=ON"};
    if (is_installed("clang++")) {
      flags.insert(flags.end(), {"-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"});
    }
    check_consumer(flags);
  }
}

}  // namespace
}  // namespace sv::test
