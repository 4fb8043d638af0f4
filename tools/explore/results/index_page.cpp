#include "sim/os/text.h"
#include "tools/explore/results/formats.h"
#include "tools/explore/results/summary.h"
#include "tools/report/formats/html.h"
#include "tools/report/formats/markup.h"

namespace sv::tools {
namespace {

using sim::concat;

std::string tag(std::string_view start, const std::string& markup) {
  return concat("<", start, ">", markup, "</", start.substr(0, start.find(' ')), ">\n");
}

std::string bug_html(const Search& search, const BugRecord& bug, const std::string& folder) {
  std::string links;
  for (const auto& [extension, name] :
       {std::pair{"html", "report"}, {"json", "trace"}, {"log", "output"}}) {
    links += tag(concat("a href=\"../", escaped(bug.id), ".", extension, "\""), name);
  }
  std::string ways;
  const std::vector<std::string> names = search.other_ways(bug);
  for (const std::string& name : names) ways += tag("li", escaped(name));
  if (!names.empty()) {
    ways =
        tag("details", tag("summary", sim::counted(names.size(), "other way")) + tag("ul", ways));
  }
  return tag("article class=\"card toned bad\"",
             concat(tag("span class=\"tag\"", escaped(bug.id)), escaped(bug.summary),
                    tag("p class=\"faint\"",
                        escaped("when " + bug.when + (bug.repeats ? "" : "; seen only once"))),
                    tag("pre", escaped(bug.evidence + "$ " + repeat_line(bug, folder))),
                    tag("p", links), ways));
}

std::string table_html(const Table& table) {
  std::string rows;
  for (const std::vector<std::string>& row : table) {
    std::string cells;
    for (const std::string& cell : row) cells += tag(rows.empty() ? "th" : "td", escaped(cell));
    rows += tag("tr", cells);
  }
  return tag("div class=\"card\"", tag("table", rows));
}

}  // namespace

std::string index_html(const Search& search, const std::string& folder) {
  std::string body = tag(
      search.bugs.empty() ? "header class=\"card toned good\"" : "header class=\"card toned bad\"",
      tag("h1", escaped(conclusion(search))) + tag("pre", escaped("$ " + search.command)));
  if (!search.bugs.empty()) body += tag("h2", "Bugs");
  for (const BugRecord& bug : search.bugs) body += bug_html(search, bug, folder);
  if (const std::string needs = needs_text(search); !needs.empty())
    body += tag("h2", "Needs") + tag("pre", escaped(needs));
  return static_html("Search of " + search.command,
                     concat(body, tag("h2", "Trials"), table_html(coverage(search)),
                            tag("p class=\"faint\"", escaped("shadowverbs " + search.release))));
}

}  // namespace sv::tools
