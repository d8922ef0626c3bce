"""Other RL libraries, run for real where they are installed."""

import gymnasium as gym
import pytest

from polar_env import ENV_ID, SEQUENTIAL_ID, Scenario


@pytest.mark.parametrize("name, ends", [("PolarSWIPT-Indoor-v0", 3), ("PolarSWIPT-Office-PerUser-v0", 0)])
def test_torchrl_rolls_out(name, ends):
    torchrl = pytest.importorskip("torchrl.envs")
    env = torchrl.GymEnv(name)
    torchrl.check_env_specs(env)
    env.set_info_dict_reader(torchrl.default_info_dict_reader(["user_rewards"]))
    steps = env.rollout(3, break_when_any_done=False)["next"]
    assert steps["done"].sum() == ends
    assert steps["user_rewards"].sum(-1).numpy() == pytest.approx(steps["reward"][:, 0].numpy(), abs=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author and other notes.
@pytest.mark.parametrize("name, slots", [(ENV_ID, 1), (SEQUENTIAL_ID, 3)])
def test_minari_records_infos_and_recovers_the_scenario(name, slots, monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    scenario = Scenario.load("indoor", slots=slots, num_users=2, rate_threshold=[1, 2])
    env = minari.DataCollector(gym.make(name, scenario=scenario), record_infos=True)
    env.reset(seed=0)
    costs = [env.step(env.action_space.sample())[4]["cost"] for _ in range(slots)]
    dataset = env.create_dataset("polar/random-v0")
    assert list(dataset[0].infos["cost"]) == [0, *costs]
    assert dataset.recover_environment().unwrapped.scenario == scenario
