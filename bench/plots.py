"""One picture for each question. Each function draws on the axes that it is given."""

import numpy as np
from results import fastest_peer

OURS, GREYS = "#d1495b", ["#4d5d6c", "#aab4be"]


def grouped_bars(axes, cases, series, colours, label=lambda case, name, speed: f"{speed:.1f}"):
    """`series` maps a name to a speed for each case."""
    height = 0.84 / len(series)
    for nth, (name, speeds) in enumerate(series.items()):
        bars = axes.barh(
            np.arange(len(cases)) + nth * height, speeds, height, label=name, color=colours[nth]
        )
        texts = [label(case, name, speed) for case, speed in zip(cases, speeds, strict=True)]
        axes.bar_label(bars, texts, padding=3, fontsize=8)
    axes.set_yticks(np.arange(len(cases)) + 0.42 - height / 2, cases)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.01)
    axes.set_xlabel("GB/s of decoded data (more is better)")


def speeds_of(cases, names):
    return {name: [contenders[name].speed for contenders in cases.values()] for name in names}


def fill_limit(axes, experiments, memory):
    if cases := experiments["fill"]:
        limit = max(timings.speed for timings in cases[memory].values())
        axes.axvline(
            limit,
            color="black",
            linestyle=":",
            label=f"limit for {memory} memory (zeros go faster)",
        )


def read(axes, experiments):
    cases = experiments["read"]
    best = {case: timings[fastest_peer(timings)].speed for case, timings in cases.items()}
    series = speeds_of(cases, ["fastchunk.read"])
    series |= {"fastest of zarr, zarrs and TensorStore": list(best.values())}
    series |= {"zarr as installed": speeds_of(cases, ["zarr"])["zarr"]}

    def label(case, name, speed):
        return f"{speed / best[case]:.1f}x the fastest" if name == "fastchunk.read" else ""

    grouped_bars(axes, list(cases), series, [OURS, *GREYS], label)
    fill_limit(axes, experiments, "new")
    axes.set_title("Reading a Zarr array into a new NumPy array")


def kernel(axes, experiments):
    cases = experiments["kernel"]
    series = speeds_of(cases, ["fastchunk", "naive in threads", "naive"])
    grouped_bars(axes, list(cases), series, [OURS, *GREYS])
    fill_limit(axes, experiments, "touched")
    axes.set_title("Decoding chunks from memory into an existing array")


def stages(axes, experiments):
    cases = experiments["stages"]
    series = speeds_of(cases, next(iter(cases.values())))
    grouped_bars(axes, list(cases), series, [*GREYS[::-1], "#f3c1c7", "#e58692", OURS])
    axes.set_title("Where the gain comes from: each step adds to the one above")


def chunk_size(axes, experiments):
    cases = experiments["chunk_size"]
    series = speeds_of(cases, ["fastchunk", "naive in threads", "naive"])
    for (name, speeds), colour in zip(series.items(), [OURS, *GREYS], strict=True):
        axes.semilogx(list(cases), speeds, "o-", label=name, color=colour)
    axes.set_xticks(list(cases), list(map(size_in_words, cases)))
    axes.minorticks_off()
    axes.set(xlabel="size of a chunk", ylabel="GB/s of decoded data", ylim=0)
    axes.set_title("Speed against chunk size (float field, Blosc-LZ4)")


def size_in_words(size):
    return f"{size / 1e3:.0f} kB" if size < 1e6 else f"{size / 1e6:.0f} MB"


PLOTS = {read: 6, kernel: 5.5, stages: 5, chunk_size: 4}  # and their heights
