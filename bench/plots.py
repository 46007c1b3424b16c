"""The picture of the jobs."""

import itertools

from matplotlib.figure import Figure
from results import fastest_peer

OURS, LOSS = "#d1495b", "#4d5d6c"


def draw_jobs(groups, path):
    """`groups` maps a heading to its jobs."""
    figure = Figure(
        figsize=(8, 0.22 * sum(len(jobs) + 1 for jobs in groups.values()) + 1), layout="constrained"
    )
    axes, rows, labels = figure.subplots(), itertools.count(), {}
    for heading, jobs in groups.items():
        labels[next(rows)] = heading
        for job, contenders in jobs.items():
            peer = fastest_peer(contenders)
            ratio = contenders["fastchunk"].speed / contenders[peer].speed
            labels[row := next(rows)] = job
            axes.barh(row, ratio, 0.75, color=OURS if ratio >= 1 else LOSS)
            # A loss is labelled beyond the line at 1x, which would otherwise cross the text.
            axes.text(max(ratio, 1), row, f" {ratio:.1f}x {peer}", va="center", fontsize=8)
    axes.set_yticks(list(labels), list(labels.values()), fontsize=8)
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if label.get_text() in groups else "normal")
    axes.axvline(1, color="black", linestyle=":")
    axes.set_ylim(len(labels), -1)
    axes.margins(x=0.2)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("times as fast as the fastest other way, on 2 cores")
    figure.savefig(path, dpi=110)
