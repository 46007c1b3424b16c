"""python report.py RESULTS FOLDER: draws the plots, and fills the tables of performance.md."""

import re
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure
from plots import PLOTS, size_in_words
from results import fastest_peer, load
from workloads import WORKLOADS

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# For the model: cores, and an assumed bandwidth of memory in GB/s.
MACHINES = [(16, 80), (64, 300)]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def speeds(cases, ratios=None, title=""):
    """A column of GB/s for each contender, then ratios: {heading: contenders -> (ours, rival)}."""
    ratios = ratios or {}
    names = list(dict.fromkeys(name for contenders in cases.values() for name in contenders))
    rows, columns = [], [[] for _ in ratios]
    for case, contenders in cases.items():
        row = [case, *(f"{contenders[n].speed:.1f}" if n in contenders else "-" for n in names)]
        for pair, column in zip(ratios.values(), columns, strict=True):
            ours, rival = (contenders[name] for name in pair(contenders))
            row.append(ours.ratio_to(rival))
            column.append(ours.speed / rival.speed)
        rows.append(row)
    if len(rows) > 5 and ratios and not title:
        means = [f"**{statistics.geometric_mean(column):.2f}x**" for column in columns]
        rows.append(["geometric mean", *[""] * len(names), *means])
    return table([title, *names, *ratios], rows)


def versus(ours, *rivals):
    return {f"vs {rival}": lambda _, rival=rival: (ours, rival) for rival in rivals}


def conditions(machine, cases):
    rows = []
    for case, c in cases.items():
        efficiency = c["all cores"].speed / c["1 thread"].speed / machine["cores"]
        cells = [f"{c[name].speed:.1f}" for name in ("1 thread", "all cores", "new out")]
        rows.append([case, *cells[:2], f"{efficiency:.0%}", cells[2]])
    return table(["", "1 thread", f"{machine['cores']} threads", "efficiency", "new `out`"], rows)


def model(cases):
    rows = []
    for case, contenders in cases.items():
        traffic = (
            1 + sum(map(len, WORKLOADS[case].chunks().values())) / contenders["1 thread"].nbytes
        )
        row = [case, f"{traffic:.2f}"]
        for cores, bandwidth in MACHINES:
            by_cores, by_memory = cores * contenders["1 thread"].speed, bandwidth / traffic
            row.append(
                f"{min(by_cores, by_memory):.0f} ({'cores' if by_cores < by_memory else 'memory'})"
            )
        rows.append(row)
    return table(["model", "traffic", *(f"{n} cores, {rate} GB/s" for n, rate in MACHINES)], rows)


def hardware(machine):
    packages = ", ".join(f"{name} {version}" for name, version in machine["packages"].items())
    return (
        f"{machine['cpu']['brand_raw']}, {machine['cores']} cores, {machine['system']}, "
        f"Python {machine['python_version']}. `{machine['fastchunk']}`. {packages}."
    )


def tables(machine, found):
    def peer(ours, among=lambda name: True):
        return lambda contenders: (ours, fastest_peer(contenders, among))

    pipeline = "fastchunk pipeline"
    reads = {
        "read vs fastest": peer("fastchunk.read"),
        "pipeline vs fastest pipeline": peer(pipeline, lambda name: name != "tensorstore"),
    }
    rivals = [
        name for name in ("naive", "blosc2") if any(name in c for c in found["kernel"].values())
    ]
    sizes = {size_in_words(size): contenders for size, contenders in found["chunk_size"].items()}
    return {
        "hardware": hardware(machine),
        "fill": speeds(found["fill"]),
        "kernel": speeds(found["kernel"], versus("fastchunk", *rivals)),
        "end_to_end": speeds(found["end_to_end"], versus("fastchunk", "lz4 + memmove")),
        "read": speeds(found["read"], reads),
        "whole_slow_memcpy": speeds(found["whole_slow_memcpy"], versus(pipeline, "zarr")),
        "xarray": speeds(found["xarray"], {"vs fastest": peer(pipeline)}),
        "hdf5": speeds(found["hdf5"], versus("fastchunk.read", "h5py")),
        "chunk_size": speeds(sizes, versus("fastchunk", "naive"), "chunk"),
        "one_chunk": speeds(found["one_chunk"], versus("fastchunk", "naive"), "codec, KiB"),
        "scale_in_bytes": speeds(found["scale_in_bytes"], versus("4 GB", "0.4 GB")),
        "scale_in_chunks": speeds(
            found["scale_in_chunks"], versus("200,000 chunks", "20,000 chunks")
        ),
        "conditions": conditions(machine, found["conditions"]),
        "model": model(found["conditions"]),
    }


def main(results, folder):
    machine, experiments = load(results)
    (folder / "plots").mkdir(parents=True, exist_ok=True)
    for draw, height in PLOTS.items():
        if experiments[draw.__name__]:
            figure = Figure(figsize=(8, height), layout="constrained")
            axes = figure.subplots()
            draw(axes, experiments)
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(
                loc="best" if draw.__name__ == "chunk_size" else "lower right", framealpha=1
            )
            figure.savefig(folder / "plots" / f"{draw.__name__}.png", dpi=110)

    filled = tables(machine, experiments)
    page = re.sub(
        r"<!-- (\w+) -->.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n{filled[match[1]]}\n<!-- end -->",
        PAGE.read_text(),
        flags=re.DOTALL,
    )
    (folder / PAGE.name).write_text(page)
    print(f"The tables and plots are in {folder / PAGE.name}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
