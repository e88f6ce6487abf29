"""Draw the README's picture, from simulated data."""

from pathlib import Path

from matplotlib.figure import Figure

import hiergp as hg

cohort = hg.simulate.tumours(16, 9, irregular=True, arms={"control": 1, "treated": 0.55}, seed=3)
tumours = hg.TrajectoryGP(y="volume", time="time", group="patient", arm="arm").fit(cohort, seed=1)
series = hg.simulate.hastings_powell(400, observation_noise=0.02).rename(columns={"X": "prey"})
prey = hg.GPEDM(y="prey", time="time", tau=4).fit(series)

figure = Figure(figsize=(10, 3.3), layout="constrained")
left, right = figure.subplots(1, 2)
tumours.plot("population", left)
left.get_legend().set_loc("upper center")
prey.plot("forecast", right, steps=40)
for ax, title in ((left, "A curve for each arm"), (right, "A forecast from past states")):
    ax.set_title(title, loc="left")
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).resolve().parents[1] / "docs" / "overview.png", dpi=110)
