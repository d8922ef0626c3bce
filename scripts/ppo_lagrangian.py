"""Safe RL on `indoor`: PPO-Lagrangian in the per-user form, in one file to copy and change."""

from typing import Any

import gymnasium as gym
import torch
from torch import nn

import agents
import polar_env

EPISODES, ENVS, EVALUATION_EPISODES = 200_000, 2_048, 1_000
COST_LIMIT = 0.005

torch.manual_seed(0)
scenario = polar_env.Scenario.load("indoor", rate_penalty=0, harvest_penalty=0)
envs = gym.make_vec("PolarSWIPT-Indoor-PerUser-v0", num_envs=ENVS, scenario=scenario, flat=False)
actor = nn.Sequential(nn.Linear(25, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), last := nn.Linear(64, 4))
critic = nn.Sequential(nn.Linear(25, 64), nn.ReLU(), nn.Linear(64, 1))
nn.init.zeros_(last.weight)
nn.init.zeros_(last.bias)
log_std = nn.Parameter(torch.full((4,), -2.5))
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters(), log_std], lr=1e-3)
multiplier = 10.0

observation: Any = envs.reset(seed=0)[0]
for _update in range(EPISODES // ENVS):
    users = torch.from_numpy(observation["users"])  # [envs, K, 25]; the users share the networks
    with torch.no_grad():
        policy = torch.distributions.Normal(actor(users), log_std.exp())
        action = policy.sample()
        old_log_prob = policy.log_prob(action).sum((1, 2))
    observation, reward, _, _, info = envs.step(action.numpy())

    gain = torch.tensor(reward - info["rzf_reward"] - multiplier * info["cost"], dtype=torch.float32)
    advantage = gain - critic(users).sum((1, 2)).detach()
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    for _epoch in range(3):
        for rows in torch.randperm(ENVS).chunk(4):
            policy = torch.distributions.Normal(actor(users[rows]), log_std.exp())
            ratio = (policy.log_prob(action[rows]).sum((1, 2)) - old_log_prob[rows]).exp()
            clipped = torch.min(ratio * advantage[rows], ratio.clamp(0.8, 1.2) * advantage[rows])
            value_loss = nn.functional.mse_loss(critic(users[rows]).sum((1, 2)), gain[rows])
            optimiser.zero_grad()
            (value_loss - clipped.mean()).backward()
            optimiser.step()
    multiplier = max(0.0, multiplier + 10 * (info["cost"].mean() - COST_LIMIT))

agent = agents.from_policy(
    lambda seen: actor(torch.from_numpy(seen["users"])).detach().numpy(), scenario, "per-user", batched=True, flat=False
)
print(polar_env.evaluate({"ppo-lagrangian": agent}, scenario, EVALUATION_EPISODES))
