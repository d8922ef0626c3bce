"""The GNN of Section III-A and its DNN baseline. Each maps observations to actions."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from agents.paper.inputs import EXTRA_INPUTS, InputScaling, Parts, demands
from agents.paper.layers import MessageLayer, two_layers
from agents.paper.recipes import LAYERS, WIDTH, require_dnn_fits
from polar_env import Scenario
from polar_env.model.encoding import action_layout, observation_size

FULL_POWER_LOGIT = 4.0
"""Training begins near full power. From far below it, no penalty has a slope that leads back up."""


class Outputs(NamedTuple):
    """What the paper's last layers give for n draws, before the readout of Section III-A3."""

    real: Tensor
    """[n, K, N], as is `imaginary`."""
    imaginary: Tensor
    phases: Tensor
    """Logits, [n, N + K, 2]."""
    splits: Tensor
    """Logits, [n, K]."""
    summary: Tensor
    """Features of the whole draw."""


class PaperNetwork(nn.Module):
    """What the two share: each user's inputs, and the parts for the problems that the paper does not pose.

    A user's channel comes at unit power, beside its standardised level. One scale for all users would leave the
    far ones' inputs near zero, and costs the DNN a fifth of its sum-rate.
    """

    tied_to: ClassVar[tuple[str, ...]]
    """The scenario fields that set the network's sizes."""
    demands: Tensor

    def __init__(self, scenario: Scenario, scaling: InputScaling = InputScaling(), parts: Parts = ()) -> None:  # noqa: B008
        super().__init__()
        self.scenario, self.scaling = scenario, scaling
        self.layout: Any = action_layout(scenario)
        self.register_buffer("demands", torch.from_numpy(demands(scenario)), persistent=False)
        summary_size = self.add_layers()
        # A new part begins with no effect, so weights can be fine-tuned for a problem that needs it.
        makers = {name: partial(self.embedding, size) for name, size in EXTRA_INPUTS.items()}
        makers["power"] = partial(two_layers, summary_size, 1)
        self.parts = nn.ModuleDict(
            {name: _constant(makers[name](), FULL_POWER_LOGIT * (name == "power")) for name in parts}
        )

    def add_layers(self) -> int:
        """Make the paper's layers, and return the size of the summary that `decide` gives."""
        raise NotImplementedError

    def embedding(self, size: int) -> nn.Sequential:
        """A map from `size` more numbers for each user, [n, K, size], to what `decide` adds to its first features."""
        raise NotImplementedError

    def decide(self, features: Tensor, context: Tensor | None) -> Outputs:
        """The paper's layers, on features [n, K, 8N + 1]."""
        raise NotImplementedError

    def forward(self, observations: Tensor) -> Tensor:
        """Actions [n, size] for observations [n, size]."""
        count, users, size = len(observations), self.scenario.num_users, observation_size(self.scenario)
        directions, levels, stored = observations.tensor_split([size - users, size], 1)
        levels = (levels[..., None] - self.scaling.level_mean) / self.scaling.level_deviation
        features = torch.cat([directions.reshape(count, users, -1), levels.clamp(-10, 10)], -1)
        storage = stored.reshape(count, 2, users).mT if stored.numel() else stored.new_zeros(count, users, 2)
        extras = {"demands": self.demands[None], "storage": storage}
        contexts = [part(extras[name]) for name, part in self.parts.items() if name in extras]
        context = sum(contexts[1:], contexts[0]) if contexts else None
        real, imaginary, phases, splits, summary = self.decide(features, context)
        peak = torch.maximum(real.abs(), imaginary.abs()).detach().amax((1, 2), keepdim=True).clamp(min=1e-20)
        power = _sigmoid_action(self.parts["power"](summary)) if "power" in self.parts else None
        beams = real / (2 * peak), imaginary / (2 * peak)
        return self.layout.join(*beams, _sigmoid_action(phases), _sigmoid_action(splits), power)


def _sigmoid_action(logits: Tensor) -> Tensor:
    """The paper's phase 2π·sigmoid(x) and its split sigmoid(x) are both the action tanh(x/2)."""
    return torch.tanh(logits / 2)


def _constant(part: nn.Sequential, value: float) -> nn.Sequential:
    """The part, with its last layer set to give `value` whatever its input."""
    weight, bias = part[-1].parameters()
    nn.init.zeros_(weight)
    nn.init.constant_(bias, value)
    return part


class Gnn(PaperNetwork):
    """K user nodes and one base-station node. The weights serve any K.

    >>> Gnn(Scenario(num_users=2, antennas_z=1))(torch.ones(5, 66)).shape
    torch.Size([5, 30])
    """

    tied_to = ("antennas_x", "antennas_z")

    def add_layers(self) -> int:
        antennas, final = self.scenario.num_antennas, (LAYERS + 1) * WIDTH
        self.user, self.station = two_layers(8 * antennas + 1), two_layers(8 * antennas + 1)
        self.layers = nn.ModuleList(MessageLayer((layer + 1) * WIDTH) for layer in range(LAYERS))
        self.beam, self.split = two_layers(final, 2 * self.layout.beam_shape[1]), two_layers(final, 1)
        self.user_phases, self.antenna_phases = two_layers(final, 2), two_layers(final, 2 * antennas)
        return final

    def embedding(self, size: int) -> nn.Sequential:
        return two_layers(size)

    def decide(self, features: Tensor, context: Tensor | None) -> Outputs:
        users, station = self.user(features), self.station(features.mean(1))
        if context is not None:
            users = users + context
        for layer in self.layers:
            users, station = layer(users, station)
        real, imaginary = self.beam(users).chunk(2, -1)
        phases = torch.cat([self.antenna_phases(station).unflatten(1, (-1, 2)), self.user_phases(users)], 1)
        return Outputs(real, imaginary, phases, self.split(users)[..., 0], station)


class Dnn(PaperNetwork):
    """Three hidden layers over all users' channels at once.

    >>> Dnn(Scenario(num_users=2, antennas_z=1))(torch.ones(5, 66)).shape
    torch.Size([5, 30])
    """

    tied_to = ("antennas_x", "antennas_z", "num_users")

    def add_layers(self) -> int:
        require_dnn_fits(self.scenario)
        users, antennas = self.scenario.num_users, self.scenario.num_antennas
        inputs = users * (8 * antennas + 1)
        hidden = [part for size in (inputs, WIDTH, WIDTH) for part in (nn.Linear(size, WIDTH), nn.ReLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, self.layout.splits.stop))
        return WIDTH

    def embedding(self, size: int) -> nn.Sequential:
        return nn.Sequential(nn.Flatten(), nn.Linear(self.scenario.num_users * size, WIDTH))

    def decide(self, features: Tensor, context: Tensor | None) -> Outputs:
        first, *middle, last = self.layers
        hidden = first(features.flatten(1))
        if context is not None:
            hidden = hidden + context
        for layer in middle:
            hidden = layer(hidden)
        outputs, layout = last(hidden), self.layout
        real, imaginary = (outputs[:, part].unflatten(1, layout.beam_shape) for part in (layout.real, layout.imaginary))
        phases = outputs[:, layout.phases].unflatten(1, layout.phase_shape)
        return Outputs(real, imaginary, phases, outputs[:, layout.splits], hidden)
