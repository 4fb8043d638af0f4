// The hosts of a cluster as columns and its rails as rows. Where they meet is a link.

function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${+(count / 1024 ** power).toFixed(1)} ${units[power]}`;
}

function drawLink(link, busiest) {
  const bar = element("div.bar");
  bar.style.width = `${100 * (link.bytes_sent + link.bytes_received) / busiest}%`;
  return element(`div.link.toned.${link.faults.length || !link.is_active ? "bad" : "good"}`,
    element("b", `${link.device}/${link.port}${link.is_active ? "" : " is down"}`),
    element("div.faint", link.addresses.join(" ")),
    element("div", `out ${bytes(link.bytes_sent)}, in ${bytes(link.bytes_received)}`), bar,
    link.packets_lost && element("div.failed", `${counted(link.packets_lost, "packet")} lost`),
    link.faults.map((fault) => element("div.fault", fault)));
}

function drawCluster(hosts) {
  const links = hosts.flatMap((host) => host.links);
  const busiest = Math.max(1, ...links.map((link) => link.bytes_sent + link.bytes_received));
  const rails = [...new Set(links.map((link) => link.rail))].sort((one, other) => one - other);
  const headings = hosts.map((host) => host.state === "up" ? host.name : `${host.name} (${host.state})`);
  const rows = rails.map((rail) => [`rail ${rail}`,
    ...hosts.map((host) => host.links.filter((link) => link.rail === rail).map((link) => drawLink(link, busiest)))]);
  return hosts.length ? [element("div.card.cluster", table([" ", ...headings], rows))] : [];
}
