"""What each learned part of `polar-gnn` earns. It is replaced by constants, and the whole is then trained further.

The optimiser's constants differ from layer to layer, and the estimator's from round to round. The row `nothing` has
the same further training with no part replaced. The row `covariance` removes a part that is not learned: the
beams are told the error's size alone, and not its directions.
"""

import argparse
import tempfile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

import agents
from agents.experiments.options import use_threads
from agents.experiments.suite.tasks import TASKS
from agents.polar_gnn.beams import Controls
from agents.polar_gnn.network import PolarGnn
from agents.training.checkpoint import load
from agents.training.torch_state import load_weights
from polar_env import Scenario, evaluate

CONTROLS = {
    "beams": ("share", "decodes", "harvests", "spend", "weight", "weight_rate", "error_weight"),
    "ascent": ("emphasis", "antenna_rate", "antenna_momentum", "user_rate", "user_momentum", "error_slope"),
    "margins": ("margin", "least_split"),
}
STUDIES = {
    "indoor": (("nothing", "beams", "ascent"), 1000),
    "indoor-24dbm": (("nothing", "beams", "ascent"), 200),
    "dense": (("nothing", "beams", "ascent"), 100),
    "pilots": (("nothing", "beams", "ascent", "margins", "estimator", "covariance"), 1000),
    "tracking": (("nothing", "estimator", "sounder"), 64),
}
"""For some of the suite's tasks, the parts to replace, and the episodes to evaluate on."""
COLUMNS = ["agent", "reward", "gap_to_best", "gap_to_best_low", "gap_to_best_high"]
CONSTANTS_RATE = 40.0
"""The constants learn this many times faster than the other weights, which begin trained."""


class Constant(nn.Module):
    """A parametrisation: a layer's weights become 0, and its bias a fast-learning constant."""

    def forward(self, x: Tensor) -> Tensor:
        return CONSTANTS_RATE * x if x.ndim == 1 else 0 * x


class Ablated(PolarGnn):
    """The shipped network, with constants in place of a part."""

    def __init__(self, scenario: Scenario, part: str) -> None:
        super().__init__(scenario)
        load_weights(self, load("polar-gnn", scenario, None).tensors)
        estimator = [self.estimator.prior, *self.estimator.rounds, self.estimator.read, self.tracker.inflate]
        for network in {"estimator": estimator, "sounder": [self.sounder.read]}.get(part, []):
            last: Any = network[-1]
            last.bias.data *= 0
            for name in ("weight", "bias"):
                parametrize.register_parametrization(last, name, Constant())
        self.part, self.replaced = part, torch.tensor([name in CONTROLS.get(part, ()) for name in Controls._fields])
        self.constants, self.layer = nn.Parameter(torch.zeros(65, len(Controls._fields))), 0
        self.optimiser.register_forward_pre_hook(lambda *_: setattr(self, "layer", 0))
        self.optimiser.read.register_forward_hook(self.replace)

    def estimate(self, channels: Tensor) -> tuple[Tensor, Tensor | None]:
        mean, error = super().estimate(channels)
        if error is not None and self.part == "covariance":
            error = error.diagonal(0, -2, -1).mean(-1)[..., None, None] * torch.eye(error.shape[-1])
        return mean, error

    def replace(self, module: nn.Module, inputs: Any, controls: Tensor) -> Tensor:
        self.layer += 1
        return torch.where(self.replaced, CONSTANTS_RATE * self.constants[self.layer - 1], controls)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=list(STUDIES), choices=list(STUDIES))
    parser.add_argument("--steps", type=int, default=200, help="the gradient steps of each further training")
    options = parser.parse_args(arguments)
    use_threads(1)
    for name in options.scenarios:
        scenario, (parts, episodes), trained = TASKS[name].scenario, STUDIES[name], {}
        recipe: dict[str, Any] = {"iterations": options.steps, "batch_size": 16, "validation_episodes": 16}
        if scenario.sequential:
            recipe |= {"iterations": max(1, options.steps // 16), "batch_size": 8, "horizon": 8}
        recipe |= {"validate_every": recipe["iterations"], "decay": True, "optimiser": "soap", "max_gradient_norm": 1.0}
        for part in parts:
            with tempfile.TemporaryDirectory() as out:
                agents.train(Ablated, scenario, out, network_options={"part": part}, **recipe)
                trained[part] = agents.make(Ablated, scenario, checkpoint=out)
        summary = evaluate(trained, scenario, episodes).summary
        print(name, summary[COLUMNS].round(2).to_string(index=False), sep="\n", flush=True)


if __name__ == "__main__":
    main()
