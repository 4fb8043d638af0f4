// Help, the man page, completion and the doctor.
#include <filesystem>
#include <sstream>

#include "skip.h"
#include "support/expect.h"
#include "support/files.h"
#include "tools/cli/quote.h"

namespace sv::test {
namespace {

Words subcommands() {
  std::istringstream lines(run(shadowverbs({"completion", "--next", "--"})).out);
  Words names;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with('-')) names.push_back(line);
  }
  REQUIRE(names.size() >= 5);
  return names;
}

// What bash offers at the end of `shadowverbs WORDS`.
std::string bash_offers(const std::string& words) {
  return run({"bash", "-c",
              "source <(\"$0\" completion bash); COMP_WORDS=(\"$0\" " + words +
                  "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _shadowverbs; echo "
                  "\"${COMPREPLY[*]}\"",
              shadowverbs_path()})
      .out;
}

TEST_CASE("the version, and help with examples for every subcommand") {
  expect(shadowverbs({"--version"}), 0, "shadowverbs " SHADOWVERBS_VERSION "\n");
  expect(shadowverbs({}), 125, "Usage:");
  expect(shadowverbs({"explor", "--", "true"}), 125, "did you mean \"explore\"");
  for (const std::string& name : subcommands())
    expect(shadowverbs({name, "--help"}), 0, "Examples:");
}

TEST_CASE("the man page and the command reference have every subcommand") {
  const Result source = expect(shadowverbs({"manual"}), 0);
  const std::string reference = read_file(source_path("docs/reference/commands.md"));
  for (const std::string& name : subcommands()) {
    INFO(name);
    CHECK(source.printed(".SS \\&shadowverbs " + name + "\n"));
    CHECK(reference.find("`" + name + "`") != std::string::npos);
  }
  SKIP_UNLESS(is_installed("groff"), "groff");
  const Result page = run({"groff", "-man", "-ww", "-Tascii", "-P-cbou"}, {.input = source.out});
  CHECK(page.err == "");
  CHECK(page.printed("eval \"$(shadowverbs env)\""));
}

TEST_CASE("a word in brackets stays one word") {
  const TempFolder folder;
  folder.write("[a,b]", R"({"version": 1})");
  expect(shadowverbs({"validate", "[a,b]"}), 0, "", {.folder = folder.path()});
  expect(
      on_device(shadowverbs({"inject", R"([{"on": "packet", "do": "drop", "optional": true}])"})),
      0);
}

TEST_CASE("a flag is not taken for a value that is missing") {
  const TempFolder folder;
  for (const std::string next : {"--check", "-v", "--"}) {
    expect(shadowverbs({"run", "--pcap", next, "true"}), 125, "--pcap needs a value",
           {.folder = folder.path()});
  }
  CHECK(std::filesystem::is_empty(folder.path()));
  expect(shadowverbs({"run", "--pcap=--check", "true"}), 0, "", {.folder = folder.path()});
  CHECK(std::filesystem::exists(folder / "--check"));
}

TEST_CASE("no output overwrites an input or another output, or outlives a failed start") {
  const TempFolder folder;
  const Launch there{.folder = folder.path()};
  const std::string trace = folder.write("trace.json", R"({"version": 1})");
  expect(on_device({"true"}, {"--trace", "trace.json", "--report", trace}), 125, "is an input",
         there);
  expect(shadowverbs({"replay", "--junit", trace, "write"}), 125, "would overwrite");
  expect(shadowverbs({"explore", "--junit", trace, "true"}), 125, "would overwrite");
  CHECK(read_file(trace) == R"({"version": 1})");
  expect(shadowverbs({"validate", folder.path()}), 0, "trace.json: valid");
  expect(on_device({"true"}, {"--report", "a.json", "--timeline", "./a.json"}), 125, "two outputs",
         there);
  for (const Words& start : {Words{"run", "--pcap"}, Words{"explore", "--junit"}}) {
    const std::string old = folder.write("old", "passed");
    expect(shadowverbs({start[0], start[1], old, "--trace", "typo.json", "true"}), 125,
           "typo.json");
    CHECK(read_file(old).empty());
  }
}

TEST_CASE("a value that would be ignored is refused") {
  expect(shadowverbs({"explore", "--junit", "", "true"}), 125, "is empty");
  expect(shadowverbs({"report", source_path("tests/promises/0.1.0/report.json"), "-o", ""}), 125,
         ".json or .html");
  expect(shadowverbs({"replay", "--gid-index", "4294967296", "write"}), 125, "255 at most");
  expect(shadowverbs({"traces", "--names", "--schema"}), 125, "only one of");
}

TEST_CASE("output that cannot be written is an error") {
  expect({"sh", "-c", "exec \"$0\" manual >/dev/full", shadowverbs_path()}, 125, "cannot write");
  expect({"sh", "-c", "exec \"$0\" traces >/dev/full", shadowverbs_path()}, 125, "No space left");
}

TEST_CASE("bash completes subcommands, options and values") {
  CHECK(bash_offers("doc") == "doctor\n");
  CHECK(bash_offers("run --sch") == "--schedule\n");
  CHECK(bash_offers("run --schedule ''") == "eager lazy random chaos\n");
  CHECK(bash_offers("run --profile mlx") == "mlx5\n");
  CHECK(bash_offers("run --trace " + source_path("LICEN")) == source_path("LICENSE") + "\n");
  CHECK(bash_offers("run -- ibv_devin").starts_with("ibv_devinfo"));
}

TEST_CASE("zsh completes too") {
  SKIP_UNLESS(is_installed("zsh"), "zsh");
  expect({"zsh", "-fc",
          "compdef() {}; compadd() { print -rn -- \"$2 \" }; source <($0 completion zsh); "
          "words=($0 run --schedule ''); CURRENT=4; _shadowverbs",
          shadowverbs_path()},
         0, "eager lazy random chaos");
}

TEST_CASE("a shell reads quoted words back as they were") {
  const Words words{"printf", "<%s>", "",    "a b", "it's", "$HOME`id`",
                    "*",      "~",    "a=b", "\n",  "#",    "\\"};
  CHECK(run(shell(tools::shell_join(words))).out == run(words).out);
  CHECK(tools::shell_quote("--seed=1") == "--seed=1");
  CHECK(tools::shell_quote("a=b") == "'a=b'");
}

TEST_CASE("the doctor says what it found") {
  const Result result =
      expect(shadowverbs({"doctor", "ibv_devices"}), 0, "", {.unprivileged = true});
  for (const char* finding : {"release ", "MiB free", "peer memory", "opened shadow0"}) {
    CHECK(result.printed(finding));
  }
  Words stripped = shadowverbs({"doctor", "--here"});
  stripped.insert(stripped.begin(), {"env", "-u", "LD_PRELOAD"});
  expect(on_device(stripped), 1, "to mend:");
}

}  // namespace
}  // namespace sv::test
