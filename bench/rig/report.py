"""From samples to medians, ratios and verdicts; as Markdown tables and as JSON."""

import statistics

from rig.tools import Json

# With fewer samples, the 99th percentile is only the worst one.
P99_MIN_SAMPLES = 100
HOSTS = ["berth", "floor", "nomad", "kubelet"]

# The snapshots whose pause is measured, but for that on the benchmark's own disk.
PAUSES = [(f"{kind}_{label}", f"{{pause_mib[{i}]:,}} MiB {title}")
          for kind, title in [("xfs", "on xfs"), ("btrfs", "on btrfs"),
                              ("directory", "in a directory on btrfs")]
          for i, label in enumerate(["small", "large"])]
WRITES = [("overwrite", "A synced 8 KiB overwrite"), ("append", "A synced 8 KiB append"),
          ("pgbench", "A pgbench transaction")]

# What rig/scale.py has ten times as many of.
GROWING = {"volumes": "volumes", "classes": "classes", "snapshots": "snapshots",
           "bindings": "bindings", "waiters": "waiters for one volume",
           "claims": "claims on one volume", "objects": "API objects"}

# Figure, title and unit.
COMPARED = [
    ("publish", "Request to published", "s"),
    ("free", "Holder ends to volume free", "s"),
    ("many_up", "One workload with {many} volumes, up", "s"),
    ("many_down", "One workload with {many} volumes, down", "s"),
    ("publish_attach", "With attaching: request to published", "s"),
    ("free_attach", "With attaching: holder ends to volume free", "s"),
    ("many_up_attach", "With attaching: {many} volumes up", "s"),
    ("many_down_attach", "With attaching: {many} volumes down", "s"),
    ("registration", "Plugin's socket appears to usable", "s"),
    ("restart", "Restart with {many} volumes, to all confirmed", "s"),
    ("rss", "Idle RSS of the daemon", "B"),
    ("rss_all", "Idle RSS with its helpers", "B"),
    ("wakeups", "Idle wake-ups a second (berth: {claims[1]:,} volumes held)", ""),
]
ALONE = [
    ("publish_cli", "Request to published, by `berth acquire`", "s"),
    ("acquire_local", "Acquire on `local`, mounts verified", "s"),
    ("docker_own", "`docker run` with a volume of Docker's own", "s"),
    ("docker_berth", "`docker run` with a `local` directory volume", "s"),
    ("rss_installed", "RSS of all but the driver, with one installed", "B"),
    ("cycle_few", "Acquire and release with {claims[0]:,} claims held", "s"),
    ("cycle_all", "Acquire and release with {claims[2]:,} claims held", "s"),
    ("restart_some", "Restart with {claims[1]:,} claims", "s"),
    ("restart_all", "Restart with {claims[2]:,} claims", "s"),
    ("rss_per_claim", "RSS for each further claim, with its workload", "B"),
    ("rss_per_volume", "RSS for each further volume", "B"),
    ("rss_warm", "RSS before {cycles:,} cycles", "B"),
    ("rss_churned", "RSS after them", "B"),
    ("cycle_crowd", "Acquire and release, 64 clients at once", "s"),
    ("cycles_per_second", "Their cycles a second", ""),
    ("device_few", "Device acquire among {devices[0]:,}", "s"),
    ("device_all", "Device acquire among {devices[1]:,}", "s"),
    ("status_idle", "`berth status`, idle", "s"),
    ("status_busy", "`berth status` during {burst:,} acquires, one driver hung", "s"),
    ("version_busy", "`berth --version` meanwhile, which needs no daemon", "s"),
    *[(f"mounts_{work}_{label}", f"{title} with {{claims[{i}]:,}} real mounts", "s")
      for work, title in [("cycle", "Acquire and release on `local`"), ("run", "`berth run`")]
      for i, label in enumerate(["few", "some", "all"])],
    *[(work + suffix, title + what, "s")
      for work, title in [("tar", "tar of {dump_mib:,} MiB and {dump_files:,} small files"),
                          ("dump_idle", "`berth volume dump` of them, idle"),
                          ("dump_busy", "`berth volume dump` of them, in use"),
                          ("snapshot", "`berth snapshot create` of them"),
                          ("snapshot_delete", "`berth snapshot delete` of it")]
      for suffix, what in [("", ""), ("_cpu", ": CPU")]],
    ("backup_first", "Uploaded by a first restic backup of {backup_mib:,} MiB", "B"),
    ("backup_second", "Uploaded by a second, with nothing changed", "B"),
    *[(f"{figure}_{label}", f"{what} of {title}", "s")
      for label, title in [("own", "{pause_mib[0]:,} MiB on this disk"), *PAUSES]
      for figure, what in [("cut", "A snapshot"), ("pause", "Longest write in a snapshot")]],
    ("pause_freeze", "Longest write in a bare freeze and thaw", "s"),
    ("pause_reading", "One reading of {pause_mib[0]:,} MiB", "s"),
    *[(f"{job}_{place}", f"{title} {where}", "s")
      for job, title in [*WRITES, ("read", "A direct 8 KiB read")]
      for place, where in [("host", "on the host"), ("sized", "on a sized volume"),
                           ("loop", "on a block volume")]],
]

# Title, berth's figure, the figures whose least it is divided by (none: absolute), and the limit.
TARGETS: list[tuple[str, str, list[str], float]] = [
    ("Request to published, over Nomad's", "publish", ["nomad.publish"], 1 / 8),
    ("Request to published, over kubelet's", "publish", ["kubelet.publish"], 1 / 30),
    ("Request to published, over the floor", "publish", ["floor.publish"], 1.8),
    ("Holder ends to free, over Nomad's", "free", ["nomad.free"], 1 / 8),
    ("{many} volumes up, over the faster peer's", "many_up",
     ["nomad.many_up", "kubelet.many_up"], 1 / 8),
    ("{many} volumes down, over the faster peer's", "many_down",
     ["nomad.many_down", "kubelet.many_down"], 1 / 3),
    *[(f"With attaching: {title}, over Nomad's", f"{figure}_attach", [f"nomad.{figure}_attach"],
       limit)
      for figure, title, limit in [("publish", "request to published", 1 / 8),
                                   ("free", "holder ends to free", 1 / 8),
                                   ("many_up", "{many} volumes up", 1 / 8),
                                   ("many_down", "{many} volumes down", 1 / 3)]],
    ("`docker run` with berth's volume, over Docker's", "docker_berth", ["berth.docker_own"], 1.03),
    ("Device acquire, over a volume's", "device_few", ["berth.acquire_local"], 2),
    ("Registration, over kubelet's", "registration", ["kubelet.registration"], 1 / 25),
    ("Restart, over kubelet's", "restart", ["kubelet.restart"], 1 / 10),
    ("Bytes of idle RSS", "rss", [], 10 << 20),
    ("Idle RSS, over kubelet's", "rss", ["kubelet.rss"], 1 / 8),
    ("Idle RSS with the built-in driver, over kubelet's", "rss_all", ["kubelet.rss"], 1 / 5),
    ("RSS with an installed driver, over kubelet's stack", "rss_installed", ["kubelet.rss_all"],
     1 / 10),
    ("Idle wake-ups a second", "wakeups", [], 0.3),
    ("A cycle with {claims[2]:,} claims, over one with {claims[0]:,}", "cycle_all",
     ["berth.cycle_few"], 1.5),
    ("Bytes of RSS for each further claim", "rss_per_claim", [], 4096),
    ("RSS after {cycles:,} cycles, over that before", "rss_churned", ["berth.rss_warm"], 1.05),
    ("Restart with {claims[2]:,} claims, over one with {claims[1]:,}", "restart_all",
     ["berth.restart_some"], 12),
    ("Device acquire among {devices[1]:,}, over among {devices[0]:,}", "device_all",
     ["berth.device_few"], 2),
    ("p99 of a busy `berth status`, over that of `berth --version`", "status_busy:p99",
     ["berth.version_busy:p99"], 2),
    ("A dump of an idle volume, over tar", "dump_idle", ["berth.tar"], 1.2),
    ("A dump of a volume in use, less its snapshot, over tar", "dump_net", ["berth.tar"], 1.2),
    ("A second backup of unchanged data, over the first", "backup_second", ["berth.backup_first"],
     1 / 100),
    *[(f"Seconds of pause in a snapshot of {title}", f"pause_{label}", list[str](), 0.1)
      for label, title in PAUSES],
    ("The pause on this disk, over one reading", "pause_own", ["berth.pause_reading"], 1.2),
    *[(f"{title} on a sized volume, over the host's", f"{job}_sized", [f"berth.{job}_host"],
       1 / 0.6) for job, title in WRITES],
    *[(f"{cost} with ten times the {title}", f"growth_{figure}_{kind}", list[str](), 12)
      for kind, title in GROWING.items()
      for figure, cost in [("cpu", "CPU of the worst step"), ("memory", "Memory")]],
]


def summarise(samples: list[float]) -> Json:
    summary = {"median": statistics.median(samples), "samples": len(samples)}
    if len(samples) >= P99_MIN_SAMPLES:
        summary["p99"] = statistics.quantiles(samples, n=100, method="inclusive")[-1]
    return summary


def look_up(figures: Json, reference: str) -> float | None:
    """The value of "host.figure" or "host.figure:p99", or None if it was not measured."""
    path, _, statistic = reference.partition(":")
    host, figure = path.split(".")
    value = figures.get(host, {}).get(figure, {}).get(statistic or "median")
    return None if value is None else float(value)


def judge(figures: Json, sizes: Json) -> list[Json]:
    verdicts = []
    for title, figure, divisors, limit in TARGETS:
        value = look_up(figures, f"berth.{figure}")
        bases = [look_up(figures, divisor) for divisor in divisors]
        if value is not None:
            value = None if None in bases else value / min(filter(None, bases), default=1)
        verdicts.append({"target": title.format(**sizes), "value": value, "limit": limit,
                         "met": None if value is None else value <= limit})
    return verdicts


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quantity(value: float, unit: str) -> str:
    if unit == "s":
        return f"{number(value)} s" if value >= 1 else f"{number(value * 1000)} ms"
    if unit == "B":
        scale, suffix = (1 << 20, "MiB") if value >= 1 << 20 else (1 << 10, "KiB")
        return f"{number(value / scale)} {suffix}"
    return number(value)


def cell(summary: Json | None, unit: str) -> str:
    if not summary:
        return ""
    p99 = f" ({quantity(summary['p99'], unit)})" if "p99" in summary else ""
    return quantity(summary["median"], unit) + p99


def ratio(value: float, limit: float) -> str:
    return f"1/{number(1 / value)}" if limit < 1 and value < 1 else number(value)


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def figure_table(result: Json, listed: list[tuple[str, str, str]], hosts: list[str]) -> str:
    rows = [[title.format(**result["sizes"]),
             *[cell(result["figures"][host].get(figure), unit) for host in hosts]]
            for figure, title, unit in listed]
    return table(["Median (p99)", *hosts], [row for row in rows if any(row[1:])])


def growth_tables(result: Json) -> list[str]:
    rows = []
    for figure, usual in result["figures"]["berth"].items():
        if figure.startswith("growth/") and figure.endswith("/usual"):
            _, kind, step, _ = figure.split("/")
            tenfold = result["figures"]["berth"][f"growth/{kind}/{step}/tenfold"]
            unit = "B" if step == "memory" else "s"
            rows.append([f"{GROWING[kind]}: {step}", cell(usual, unit), cell(tenfold, unit),
                         number(tenfold["median"] / usual["median"])])
    header = ["CPU time, or memory", f"{result['sizes']['usual']:,}", "Ten times that", "Ratio"]
    return [table(header, rows)] if rows else []


def tables(result: Json) -> str:
    words = {True: "met", False: "**missed**", None: "not measured"}
    verdicts = [[each["target"],
                 "" if each["value"] is None else ratio(each["value"], each["limit"]),
                 ratio(each["limit"], each["limit"]), words[each["met"]]]
                for each in result["targets"]]
    hosts = [host for host in HOSTS if host in result["figures"]]
    return "\n\n".join([figure_table(result, COMPARED, hosts),
                        figure_table(result, ALONE, ["berth"]), *growth_tables(result),
                        table(["Target", "Measured", "At most", ""], verdicts)])
