"""Draws the pictures in docs/algorithms, from the functions that they explain."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure

from archive.memory import Cell, Region
from archive.trajectories import State
from benchmarks.harness import DEMONSTRATIONS, Bench, command
from goexplore import demonstrations
from goexplore.agents.bonuses.density import decayed_bonus, pseudo_count_bonus
from goexplore.agents.learners.posteriors import covariance_root
from goexplore.agents.learners.ppo import clipped_loss
from goexplore.agents.learners.sac import optimistic_shift, upper_bound
from goexplore.cells.downscale import ATOM_RESOLUTION, BoxGrid, integral_image
from goexplore.envs.simulator import make_simulator
from goexplore.search.selectors.frontier import ExploredEdges
from robustify.curriculum import Curriculum, Stage, StageOutcome
from robustify.settings import RobustifySettings


def exploring(figure: Figure) -> None:
    axes = figure.subplots()
    edges = ExploredEdges(0, 18)
    spans = {"entered from the left": (0, 11), "entered in the middle": (5, 14), "crossed": (0, 18)}
    for row, (left, right) in enumerate(spans.values()):
        region = Region(row, "", 0, left=left, right=right)
        xs = range(left, right + 1)
        factors = [1 + edges.distance(Cell(x, b"", json.dumps({"x": x}), region, State.after(b""), 0)) for x in xs]
        axes.scatter(xs, [row] * len(xs), c=factors, s=380, marker="s", cmap="Oranges_r", vmin=-3, vmax=9)
        for x, factor in zip(xs, factors, strict=True):
            axes.text(x, row, f"{factor:g}", ha="center", va="center")
    axes.set(yticks=range(3), yticklabels=spans, ylim=(2.6, -0.6), xticks=range(0, 19, 2), xlabel="the feature x")
    axes.set_title("The factor 1 + d in the cost of each cell, in three regions")


def cells(figure: Figure) -> None:
    demo = demonstrations.read(DEMONSTRATIONS / "montezuma_revenge_wandering.json")
    simulator = make_simulator(demo.env_spec, shows=True)
    screens = []
    for action in demo.actions[:52]:
        simulator.step(action)
        screens.append(simulator.grey.copy())
    grid = BoxGrid(ATOM_RESOLUTION, screens[0].shape)
    width, height, _ = ATOM_RESOLUTION
    boxes = np.array([grid.shrink(integral_image(screen)).reshape(height, width) for screen in screens])
    is_new = {step: (boxes[:step] != boxes[step]).all(axis=0) for step in range(20, len(boxes))}
    step = max(is_new, key=lambda step: is_new[step].sum())
    panels = zip(figure.subplots(1, 3), (screens[step], boxes[step] * 32, boxes[step] * 32), strict=True)
    for (axes, image), title in zip(panels, ("The grey screen", "Its cell", "Its new atoms"), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=192, aspect="auto")
        axes.set(title=title, xticks=[], yticks=[])
    rows, columns = np.nonzero(is_new[step])
    axes.scatter(columns, rows, s=130, marker="s", facecolors="none", edgecolors="orange", linewidths=2)


def robustifying(figure: Figure) -> None:
    settings = RobustifySettings.parse({"start_points": 0})  # every step is one
    rng = np.random.default_rng(0)
    stage = Stage(demo=0, first=0, goal=60, start=28)
    axes = figure.subplots()
    axes.axvspan(stage.start - 0.5, stage.start + settings.window - 0.5, 0.9, 1, color="C7", label="old window")
    outcomes = [StageOutcome(0, step, rng.random() < (step - 22) / 25) for step in range(28, 60) for _ in range(20)]
    Curriculum({0: stage}, settings).record(outcomes)
    axes.axvspan(stage.start - 0.5, stage.start + settings.window - 0.5, 0.8, 0.9, color="C1", label="new window")
    colours = ["C1" if step < stage.start + settings.window else "C0" for step in stage.rates]
    axes.bar(list(stage.rates), list(stage.rates.values()), color=colours)
    axes.set(xlabel="the step of the demonstration at which episodes began", ylabel="success rate")
    axes.set(xlim=(0, 60), ylim=(0, 1.3), yticks=[0, 0.5, 1])
    axes.legend(loc="upper left")


def ppo(figure: Figure) -> None:
    ratios = torch.linspace(0.5, 1.5, 101)
    for axes, advantage in zip(figure.subplots(1, 2), (1, -1), strict=True):
        axes.plot(ratios, ratios * advantage, ":", color="C7", label="without clipping")
        axes.plot(ratios, [-clipped_loss(ratio.log(), torch.tensor(advantage), 0.2) for ratio in ratios], label="PPO")
        axes.set(title=f"Advantage {advantage:+}", xlabel="probability ratio", ylabel="objective")
    axes.legend()


def sac(figure: Figure) -> None:
    raw = torch.linspace(-1.5, 1.5, 301, requires_grad=True)
    deviation = torch.tensor([[0.2]])
    critics = torch.stack([1 - 2 * (raw.tanh() + 0.1) ** 2, 1.3 - (raw.tanh() - 0.2) ** 2], dim=1)
    bound = upper_bound(critics, 2)
    mean = int(critics.amin(dim=1).argmax())
    [slopes] = torch.autograd.grad(bound.sum(), raw)
    raw = raw.detach()
    values, policies = figure.subplots(1, 2)
    values.plot(raw, critics.detach(), color="C7", label=["the two critics", None])
    values.plot(raw, bound.detach(), color="C1", label="upper bound U")
    shift = optimistic_shift(slopes[mean].view(1, 1), deviation, 3).item()
    for name, centre in {"SAC": raw[mean], "OAC": raw[mean] + shift}.items():
        policies.plot(raw, torch.distributions.Normal(centre, deviation.item()).log_prob(raw).exp(), label=name)
    for axes, measure in ((values, "value"), (policies, "density when exploring")):
        axes.set(xlabel="action, before tanh", ylabel=measure)
        axes.legend()


def bonuses(figure: Figure) -> None:
    axes = figure.subplots()
    gains = torch.logspace(-3, 3, 200)
    axes.loglog(gains, pseudo_count_bonus(gains), label="cts")
    for updates in (1, 10_000):
        axes.loglog(gains, decayed_bonus(gains, updates), label=f"pixelcnn at update {updates:,}")
    axes.set(xlabel="prediction gain", ylabel="raw bonus")
    axes.legend()


def uncertainty(figure: Figure) -> None:
    axes = figure.subplots()
    generator = torch.Generator().manual_seed(0)
    noise_variance = 0.01
    states = torch.linspace(0, 10, 200).double()
    seen = torch.linspace(0.3, 4, 12).double()
    everywhere, features = ((-((each[:, None] - torch.arange(11)) ** 2)).exp() for each in (states, seen))
    targets = seen.sin() / 2 + noise_variance**0.5 * torch.randn(len(seen), generator=generator)
    root = covariance_root(features.T @ features, 1, noise_variance)
    mean = root @ root.T @ features.T @ targets / noise_variance
    draws = mean[:, None] + root @ torch.randn(11, 8, generator=generator).double()
    axes.plot(states, everywhere @ draws, color="C1", alpha=0.6, label=["draws", *[None] * 7])
    axes.plot(states, everywhere @ mean, label="posterior mean")
    axes.plot(seen, targets, "k.", label="data")
    axes.set(xlabel="state", ylabel="value of one action")
    axes.legend(loc="lower left", ncols=3)


def save(draw: Callable[[Figure], None], bench: Bench) -> None:
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    draw(figure)
    figure.savefig(bench.output(f"docs/algorithms/{draw.__name__}.png"), dpi=bench.shrink(100, to=20))


PICTURES = (exploring, cells, robustifying, ppo, sac, bonuses, uncertainty)

main = command(__doc__, "", {draw.__name__: partial(save, draw) for draw in PICTURES})

if __name__ == "__main__":
    main()
