"""python report.py RESULTS FOLDER: draws the plot, and fills the tables of performance.md."""

import re
import statistics
import sys
from pathlib import Path

from plots import draw_jobs
from results import fastest_peer, load

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
JOBS = {
    "xarray": "xarray",
    "loading": "Training and viewing",
    "hdf5": "Reading HDF5",
    "writing": "Writing",
    "converting": "Converting",
    "reducing": "Reducing",
    "whole_jobs": "From files to an answer",
    "storage": "Slow storage (simulated)",
}
HABITS = {
    "habits_of_zarr": "The pipeline, beside zarr",
    "habits_of_xarray": "The engine, beside netcdf4",
    "habits_under_the_switch": "The switch, beside h5py",
    "habits_of_h5py": "`open` and `write`, beside h5py",
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def gigabytes(timings):
    return f"{timings.speed:.1f}"


def milliseconds(timings):
    stored = f" ({timings.stored / 1e6:.1f} MB)" if timings.stored else ""
    peak = f" ({timings.peak / 2**20:.0f} MiB)" if timings.peak else ""
    return f"{timings.seconds * 1e3:.0f}{stored}{peak}"


def microseconds(timings):
    return f"{timings.seconds * 1e6:.0f}"


def comparison(cases, ratios, cell=gigabytes):
    """A column for each contender, then ratios: {heading: contenders -> (ours, rival)}."""
    names = list(dict.fromkeys(name for contenders in cases.values() for name in contenders))
    rows, columns = [], [[] for _ in ratios]
    for case, contenders in cases.items():
        row = [case, *(cell(contenders[n]) if n in contenders else "-" for n in names)]
        for pair, column in zip(ratios.values(), columns, strict=True):
            ours, rival = (contenders[name] for name in pair(contenders))
            row.append(ours.ratio_to(rival))
            column.append(ours.speed / rival.speed)
        rows.append(row)
    if len(rows) > 7 and ratios:
        means = [f"**{statistics.geometric_mean(column):.2f}x**" for column in columns]
        rows.append(["geometric mean", *[""] * len(names), *means])
    return table(["", *names, *ratios], rows)


def versus(ours, rival):
    return {f"vs {rival}": lambda _: (ours, rival)}


def to_fastest(ours, among=lambda name: True):
    return lambda contenders: (ours, fastest_peer(contenders, among))


def habits(found):
    rows = []
    for group, way in HABITS.items():
        cells = {case: tuple(pair.values()) for case, pair in found[group].items()}
        ratios = {case: ours.speed / theirs.speed for case, (ours, theirs) in cells.items()}
        worst, mean = min(ratios, key=ratios.get), statistics.geometric_mean(ratios.values())
        ours, theirs = cells[worst]
        losses = sum(ratio < 1 for ratio in ratios.values())
        worst_cell = f"{ours.ratio_to(theirs)}, {worst}"
        rows.append([way, f"**{mean:.2f}x**", f"{losses} of {len(cells)}", worst_cell])
    return table(["", "geometric mean", "cells under 1x", "worst cell"], rows)


def hardware(machine):
    packages = ", ".join(f"{name} {version}" for name, version in machine["packages"].items())
    return (
        f"{machine['cpu']['brand_raw']}, {machine['cores']} cores, {machine['system']}, "
        f"Python {machine['python_version']}. `{machine['fastchunk']}`. {packages}."
    )


def tables(machine, found):
    fastest = {"vs fastest": to_fastest("fastchunk")}
    reads = {
        "first vs fastest": to_fastest("fastchunk, first"),
        "repeated vs fastest": to_fastest("fastchunk"),
        "pipeline vs zarr's others": to_fastest(
            "fastchunk pipeline", {"zarr", "zarr fused", "zarrs"}.__contains__
        ),
    }
    in_memory = versus("fastchunk", "naive")
    if any("blosc2" in contenders for contenders in found.get("kernel", {}).values()):
        in_memory |= versus("fastchunk", "blosc2")
    layouts = {
        **dict.fromkeys(JOBS, (fastest, milliseconds)),
        **dict.fromkeys(("public", "synthetic"), (reads,)),
        **dict.fromkeys(("small_zarr_calls", "small_hdf5_calls"), (fastest, microseconds)),
        "overwrites_on_disk": (
            versus("fastchunk", "tensorstore") | versus("fastchunk", "zarrs"),
            milliseconds,
        ),
        "fill": ({},),
        "kernel": (in_memory,),
        "one_chunk": (versus("fastchunk", "naive"),),
        "scale_in_chunks": (versus("200,000 chunks", "20,000 chunks"), milliseconds),
        "scale_in_points": (versus("1,000,000 points", "100,000 points"), milliseconds),
    }
    filled = {name: comparison(found[name], *how) for name, how in layouts.items() if name in found}
    if found.keys() >= HABITS.keys():
        filled["habits"] = habits(found)
    return filled | {"hardware": hardware(machine)}


def fill_page(filled, folder):
    """Tables whose benchmarks have not been run stay as they are."""
    folder.mkdir(parents=True, exist_ok=True)
    page = PAGE.read_text()
    for name, text in filled.items():
        place = re.search(rf"<!-- {name} -->(.*?)<!-- end -->", page, re.DOTALL)
        page = f"{page[: place.start(1)]}\n\n{text}\n\n{page[place.end(1) :]}"
    (folder / PAGE.name).write_text(page)
    print(f"The tables are in {folder / PAGE.name}")


def main(results, folder):
    machine, found = load(results)
    fill_page(tables(machine, found), folder)
    if found.keys() >= JOBS.keys():
        (folder / "plots").mkdir(exist_ok=True)
        jobs = {heading: found[group] for group, heading in JOBS.items()}
        draw_jobs(jobs, folder / "plots/jobs.png")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
