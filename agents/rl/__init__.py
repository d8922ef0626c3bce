"""Reinforcement learning: policies of any library as agents, and Stable-Baselines3's envs and learners."""
