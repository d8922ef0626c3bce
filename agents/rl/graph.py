"""A Stable-Baselines3 policy for PPO and A2C whose weights are shared across users, so that it serves any K."""

from typing import Any

import torch
from gymnasium.spaces import Box
from stable_baselines3.common.distributions import DiagGaussianDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from polar_env import InputError
from polar_env.envs.forms.per_user import PerUserView
from polar_env.envs.forms.view import GraphLayout

MESSAGE_WIDTH = 8


class GraphNetwork(nn.Module):
    """Features of users [n, K, F] and pairs [n, K, K, E] to outputs [n, K, outputs].

    In each layer a user hears the mean of all users, and for each pair feature the sum of the others weighted by it,
    in both directions.
    """

    def __init__(self, user_features: int, pair_features: int, outputs: int, width: int, layers: int) -> None:
        super().__init__()
        heard = (2 * pair_features + 1) * MESSAGE_WIDTH
        self.embed = nn.Linear(user_features, width)
        self.speak = nn.ModuleList(nn.Linear(width, 2 * MESSAGE_WIDTH) for _ in range(layers))
        self.update = nn.ModuleList(nn.Linear(width + heard, width) for _ in range(layers))
        self.read_out = nn.Linear(width, outputs)
        with torch.no_grad():  # Learning begins at the zero action.
            self.read_out.weight *= 0.01
            self.read_out.bias.zero_()

    def forward(self, users: Tensor, pairs: Tensor) -> Tensor:
        links = torch.cat([pairs, pairs.transpose(1, 2)], dim=-1).transpose(2, 3).flatten(1, 2)
        hidden = self.embed(users).relu()
        for speak, update in zip(self.speak, self.update, strict=True):
            to_pairs, to_all = speak(hidden).chunk(2, dim=-1)
            from_pairs = (links @ to_pairs).reshape(*hidden.shape[:2], -1)
            from_all = to_all.mean(1, keepdim=True).expand_as(to_all)
            hidden = hidden + update(torch.cat([hidden, from_pairs, from_all], dim=-1)).relu()
        return self.read_out(hidden)


class ActorAndCritic(nn.Module):
    """Flat observations to mean actions and values. Numbers after the form's own are features of every user."""

    latent_dim_pi = latent_dim_vf = 1

    def __init__(self, layout: GraphLayout, users: int, appended: int, width: int, layers: int) -> None:
        super().__init__()
        self.layout, self.users = layout, users
        features = layout.user_features + appended, layout.pair_features
        self.actor = GraphNetwork(*features, layout.user_actions, width, layers)
        self.critic = GraphNetwork(*features, 1, width, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(observations), self.forward_critic(observations)

    def forward_actor(self, observations: Tensor) -> Tensor:
        return self._run(self.actor, observations).flatten(1)

    def forward_critic(self, observations: Tensor) -> Tensor:
        return self._run(self.critic, observations).mean(1)

    def _run(self, network: GraphNetwork, observations: Tensor) -> Tensor:
        """Equal neighbours, as when several actions are tried on one draw, pass through the network once."""
        is_new = torch.ones(len(observations), dtype=torch.bool, device=observations.device)
        is_new[1:] = (observations[1:] - observations[:-1]).abs().amax(1) != 0
        distinct = observations[is_new]
        blocks = self.layout.structured(distinct, self.users)
        appended = distinct[:, None, self.layout.size(self.users) :].expand(-1, self.users, -1)
        return network(torch.cat([blocks["users"], appended], dim=-1), blocks["pairs"])[is_new.cumsum(0) - 1]


class SharedGaussian(DiagGaussianDistribution):
    """Every user explores with the same deviations."""

    def proba_distribution(self, mean_actions: Tensor, log_std: Tensor) -> Any:
        return super().proba_distribution(mean_actions, log_std.repeat(self.action_dim // len(log_std)))


class GraphPolicy(ActorCriticPolicy):
    """A graph network over the users, in place of `"MlpPolicy"`. Permuting the users permutes its action.

    Args:
        layout: the form's `GraphLayout`; the default is the per-user form's.
        width: the size of each user's hidden vector.
        layers: the actor's rounds of messages.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from agents.rl.vec_env import PolarVecEnv
        >>> model = PPO(GraphPolicy, PolarVecEnv(4, "indoor", form="per-user"), gamma=0, n_steps=16)
        >>> model.predict(model.get_env().reset())[0].shape
        (4, 16)
    """

    def __init__(
        self,
        observation_space: Box,
        action_space: Box,
        lr_schedule: Any,
        layout: tuple[int, int, int] = PerUserView.layout,
        width: int = 48,
        layers: int = 3,
        log_std_init: float = -2.5,
        **keywords: Any,
    ) -> None:
        self.layout, self.width, self.layers = GraphLayout(*layout), width, layers
        self.users, odd = divmod(action_space.shape[0], self.layout.user_actions)
        flat = isinstance(observation_space, Box) and len(action_space.shape) == 1
        self.appended = observation_space.shape[0] - self.layout.size(self.users) if flat else -1
        if odd or self.appended < 0 or keywords.get("use_sde"):
            raise InputError(f"GraphPolicy needs the flat spaces of a form with {self.layout}, and no use_sde")
        keywords["ortho_init"] = False
        super().__init__(observation_space, action_space, lr_schedule, **keywords)
        self.action_net, self.value_net = nn.Identity(), nn.Identity()  # type: ignore[assignment]
        self.action_dist = SharedGaussian(action_space.shape[0])
        self.log_std = nn.Parameter(torch.full((self.layout.user_actions,), float(log_std_init)))
        self.optimizer = self.optimizer_class(self.parameters(), **{"lr": lr_schedule(1)}, **self.optimizer_kwargs)

    def _build_mlp_extractor(self) -> None:
        """The hook that Stable-Baselines3's guide to custom policies gives for this."""
        networks = ActorAndCritic(self.layout, self.users, self.appended, self.width, self.layers)
        self.mlp_extractor = networks  # type: ignore[assignment]

    def for_users(self, users: int) -> "GraphPolicy":
        """The same weights for another number of users."""
        observed, actions = self.layout.flat_spaces(users)
        observed = Box(-float("inf"), float("inf"), (observed.shape[0] + self.appended,))
        with torch.random.fork_rng(devices=[]):
            policy = GraphPolicy(observed, actions, lambda _: 0.0, self.layout, self.width, self.layers)
        policy.load_state_dict(self.state_dict())
        return policy.to(self.device)
