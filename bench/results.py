"""pytest-benchmark's saved results, gathered by experiment, case and contender."""

import json
import statistics
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Timings:
    nbytes: int = 0
    stored: int = 0  # bytes, after a write
    peak: int = 0  # bytes of memory, during a conversion
    turns: list = field(default_factory=list)  # each a list of seconds

    @property
    def seconds(self):
        return statistics.median(seconds for turn in self.turns for seconds in turn)

    @property
    def speed(self):
        """GB/s of decoded data."""
        return self.nbytes / self.seconds / 1e9

    def ratio_to(self, rival):
        """The ratio of the medians, and the least and greatest within a turn."""
        scale = self.nbytes / rival.nbytes
        pairs = zip(self.turns, rival.turns, strict=True)
        ratios = [scale * statistics.median(b) / statistics.median(a) for a, b in pairs]
        return f"**{self.speed / rival.speed:.2f}x** ({min(ratios):.2f}-{max(ratios):.2f})"


def load(path):
    saved = json.loads(path.read_text())
    experiments = defaultdict(lambda: defaultdict(lambda: defaultdict(Timings)))
    for run in saved["benchmarks"]:
        parameters, extra = run["params"], run["extra_info"]
        timings = experiments[extra["experiment"]][extra["case"]][parameters["contender"]]
        timings.nbytes, timings.stored = extra["nbytes"], extra.get("stored", 0)
        timings.peak = extra.get("peak", timings.peak)
        timings.turns.append(run["stats"]["data"])
    return saved["machine_info"], experiments


def fastest_peer(contenders, among=lambda name: True):
    peers = [name for name in contenders if not name.startswith("fastchunk") and among(name)]
    return max(peers, key=lambda name: contenders[name].speed)
