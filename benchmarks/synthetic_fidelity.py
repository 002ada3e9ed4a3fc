"""Sets the bundled synthetic weeks beside the two real weeks that they were fitted to.

Prints their statistics. With --draw, it also redraws docs/figures/synthetic-traffic.png.
"""

import sys
from pathlib import Path

import numpy as np
from harness import measure, real_data

from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_trace
from netanom.network.topology import NetworkOptions, load_routing
from netanom.report.style import COLOURS, GREY, house_style, panels, save

WEEKS = 40
LAGS = np.arange(1, 2 * 288 + 1)
SIZES = np.geomspace(10, 3000, 60)
REAL = COLOURS[1]
SYNTHETIC = COLOURS[0]


def describe(week):
    """What is compared, for one week."""
    centred = week.loads - week.loads.mean(axis=0)
    power = np.abs(np.fft.rfft(centred, 2 * len(centred), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)
    return {
        "means": week.flow_means,
        "spectrum": np.linalg.eigvalsh(np.cov(week.loads.T))[::-1][:42],
        "autocorrelation": (covariance[LAGS] / covariance[0]).mean(axis=1),
        "tail": (week.deviation[:, None] >= SIZES).mean(axis=0),
        "deviation": week.deviation,
        "loads": week.loads,
    }


FIGURES = {
    "mean link load, Mbit/s": lambda week: week["loads"].mean(),
    "root of the total variance of the links, Mbit/s": lambda week: week["spectrum"].sum() ** 0.5,
    "share of that variance in four components": lambda week: week["spectrum"][:4].sum() / week["spectrum"].sum(),
    "autocorrelation of a link at 5 minutes": lambda week: week["autocorrelation"][0],
    "autocorrelation of a link at 1 hour": lambda week: week["autocorrelation"][11],
    "autocorrelation of a link at 1 day": lambda week: week["autocorrelation"][287],
    "median of a bin's largest deviation, Mbit/s": lambda week: np.median(week["deviation"]),
    "99th percentile of it, Mbit/s": lambda week: np.quantile(week["deviation"], 0.99),
    "share of bins that deviate by 106.67 Mbit/s": lambda week: (week["deviation"] >= 106.67).mean(),
}


def draw(real, synthetic, link, name):
    figure, axes = panels(2, 3, size=(3.3, 2.7))
    means, spectrum, real_load, memory, tail, synthetic_load = axes.flat
    low, middle, high = np.quantile([week["means"] for week in synthetic], [0.05, 0.5, 0.95], axis=0)
    measured = np.mean([week["means"] for week in real], axis=0)
    means.axline((1, 1), (10, 10), color=GREY, linewidth=0.8)
    means.errorbar(measured, middle, [middle - low, high - middle], fmt=".", color=SYNTHETIC, elinewidth=0.7)
    means.set(xscale="log", yscale="log", xlabel="real (Mbit/s)", ylabel="synthetic (Mbit/s)", title="Flow means")
    for ax, key, x in [
        (spectrum, "spectrum", np.arange(1, 43)),
        (memory, "autocorrelation", LAGS / 12),
        (tail, "tail", SIZES),
    ]:
        low, middle, high = np.quantile([week[key] for week in synthetic], [0.05, 0.5, 0.95], axis=0)
        ax.fill_between(x, low, high, color=SYNTHETIC, alpha=0.25, linewidth=0, label="synthetic, 90% of weeks")
        ax.plot(x, middle, color=SYNTHETIC, label="synthetic, median")
        for number, (week, dashes) in enumerate(zip(real, ["--", ":"], strict=True), 1):
            ax.plot(x, week[key], color=REAL, linestyle=dashes, label=f"real week {number}")
    spectrum.set(yscale="log", xlabel="component", ylabel="variance ((Mbit/s)²)", title="Spectrum of the link loads")
    spectrum.legend()
    memory.set(xscale="log", xlabel="lag (hours)", ylabel="mean over links", title="Autocorrelation of the link loads")
    tail.set(xscale="log", ylim=(4e-4, 1.3), yscale="log", title="Tail of a bin's largest flow deviation")
    tail.set(xlabel="deviation (Mbit/s)", ylabel="share of bins above it")
    top = 1.05 * max(weeks[0]["loads"][:, link].max() for weeks in (real, synthetic))
    for ax, weeks, colour, kind in [
        (real_load, real, REAL, "real"),
        (synthetic_load, synthetic, SYNTHETIC, "synthetic"),
    ]:
        ax.plot(np.arange(2016) / 288, weeks[0]["loads"][:, link], color=colour, linewidth=0.5)
        ax.set(ylim=(0, top), xlabel="day", ylabel="load (Mbit/s)", title=f"{name}, first {kind} week")
    save(figure, Path(__file__).parents[1] / "docs" / "figures" / "synthetic-traffic.png")


def main():
    real_data()
    routing = load_routing(NetworkOptions())
    measured = open_trace(TrafficOptions(dataset="abilene", weeks="1-2"), routing)
    real = [describe(measured.week(index)) for index in range(2)]
    drawn = open_trace(TrafficOptions(), routing)
    synthetic = [describe(drawn.week(index)) for index in range(WEEKS)]
    for name, figure in FIGURES.items():
        low, middle, high = np.quantile([figure(week) for week in synthetic], [0.05, 0.5, 0.95])
        measure(
            name,
            f"real {figure(real[0]):.3g} and {figure(real[1]):.3g}; synthetic {middle:.3g} ({low:.3g} to {high:.3g})",
        )
    if "--draw" in sys.argv:
        busiest = real[0]["loads"].mean(axis=0).argmax()
        with house_style():
            draw(real, synthetic, busiest, routing.links[busiest])


if __name__ == "__main__":
    main()
