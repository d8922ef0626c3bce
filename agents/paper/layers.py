"""The layers of the paper's networks."""

import torch
from torch import Tensor, nn

from agents.paper.recipes import WIDTH


def two_layers(inputs: int, outputs: int = WIDTH) -> nn.Sequential:
    """The paper's feature extractor T(·)."""
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))


class PairMap(nn.Module):
    """T([own, other]), with the first layer applied to each node before pairs are formed."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = nn.Linear(2 * features, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH)

    def halves(self, own: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        left, right = self.first.weight.chunk(2, 1)
        return nn.functional.linear(own, left, self.first.bias), nn.functional.linear(other, right)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        left, right = self.halves(own, other)
        return self.second(torch.relu(left + right))

    def mean_over_neighbours(self, users: Tensor) -> Tensor:
        """The mean over j ≠ k of T([v_k, v_j]), which is zero for one user. The last layer commutes with it."""
        count = users.shape[1]
        if count == 1:
            return users.new_zeros(len(users), 1, WIDTH)
        left, right = self.halves(users, users)
        pairs = torch.relu(left[:, :, None] + right[:, None]).sum(2) - torch.relu(left + right)
        return self.second(pairs / (count - 1))


class MessageLayer(nn.Module):
    """Eqs. 13 to 16. Features grow by `WIDTH` in each layer."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.station_to_user, self.user_to_user = PairMap(features), PairMap(features)
        self.user, self.station = two_layers(features + 2 * WIDTH), two_layers(features + WIDTH)

    def forward(self, users: Tensor, station: Tensor) -> tuple[Tensor, Tensor]:
        edges = self.station_to_user(station[:, None], users)
        neighbours = self.user_to_user.mean_over_neighbours(users)
        return (
            torch.cat([self.user(torch.cat([users, edges, neighbours], -1)), users], -1),
            torch.cat([self.station(torch.cat([station, edges.mean(1)], -1)), station], -1),
        )
