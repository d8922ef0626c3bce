"""The graph network of `price-gnn`, for NumPy and torch alike. It maps a `Graph` to each user's two price curves."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from agents.planning.features import STOCK_FEATURES, USER_FEATURES, Graph
from agents.planning.reserves import DATA, ENERGY
from polar_env.arrays import Array, at_least, beside, clip, namespace

Weights: TypeAlias = Mapping[str, Any]
WIDTH = 48
MESSAGE_WIDTH = 24
KNOTS = np.array([0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92, 1])
"""The fills between which the logit of a price is a straight line."""
_BEYOND_HALF = 1.0 * (KNOTS[:-1] >= 0.5)
SIDES = {ENERGY: "energy", DATA: "data"}
_LAYERS = {
    "embed": (USER_FEATURES, WIDTH),
    "channel_message": (WIDTH, MESSAGE_WIDTH),
    "update": (WIDTH + 2 * MESSAGE_WIDTH, WIDTH),
    "stock_message": (WIDTH + 2 * STOCK_FEATURES, MESSAGE_WIDTH),
}
for _side in SIDES.values():
    _LAYERS |= {
        f"{_side}_first": (WIDTH + 2 * MESSAGE_WIDTH + STOCK_FEATURES, WIDTH),
        f"{_side}_second": (WIDTH, WIDTH),
        f"{_side}_curve": (WIDTH, len(KNOTS)),
    }


def initial_weights(rng: np.random.Generator) -> dict[str, Array]:
    """Weights that give every user nearly the same gently falling curves."""
    weights = {}
    for name, (inputs, outputs) in _LAYERS.items():
        deviation = (0.05 if name.endswith("curve") else 1.0) / inputs**0.5
        weights[f"{name}_weight"] = rng.normal(0, deviation, (inputs, outputs)).astype(np.float32)
        weights[f"{name}_bias"] = np.zeros(outputs, np.float32)
    weights["data_curve_bias"][0] = -1.5
    return weights


def curve_numbers(weights: Weights, graph: Graph) -> Any:
    """The numbers [n, 2, K, len(KNOTS)] of the curves, after two rounds of messages between the users.

    The first round is about channels and the second about reserves. A curve is never shown its own reserve, so it
    says what each level would be worth, and not only the present one.
    """
    xp, count = namespace(graph.users), graph.users.shape[1]

    def linear(name: str, *inputs: Any) -> Any:
        return xp.concat(inputs, axis=-1) @ weights[f"{name}_weight"] + weights[f"{name}_bias"]

    def layer(name: str, *inputs: Any) -> Any:
        return at_least(linear(name, *inputs), 0.0)

    def from_others(messages: Any) -> tuple[Any, Any]:
        return (messages.sum(1)[:, None] - messages) / max(count - 1, 1), 2 * graph.overlaps @ messages

    state = layer("embed", graph.users)
    state = state + layer("update", state, *from_others(layer("channel_message", state)))
    heard = from_others(layer("stock_message", state, graph.stocks[:, ENERGY], graph.stocks[:, DATA]))
    curves = []
    for side, name in SIDES.items():
        hidden = layer(f"{name}_first", state, *heard, graph.stocks[:, 1 - side])
        curves.append(linear(f"{name}_curve", hidden + layer(f"{name}_second", hidden)))
    return xp.stack(curves, axis=1)


def price_logits(numbers: Any, fill: Any) -> Any:
    """The curves at fills [..., n, 2, K]. They never rise, so the value of a reserve is concave.

    A curve's first number is its level at half full, and each other one sets its fall between two knots.
    """
    raw = numbers[..., 1:]
    falls = (raw + (raw * raw + 0.5) ** 0.5) / 2
    ahead = clip((beside(KNOTS[1:], numbers) - fill[..., None]) / beside(np.diff(KNOTS), numbers), 0.0, 1.0)
    return numbers[..., 0] + (falls * (ahead - beside(_BEYOND_HALF, numbers))).sum(-1)
