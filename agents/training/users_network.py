"""A user's torch network as a learner and as an agent. Its mistakes are reported under its own name."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from agents.training.checkpoint import TrainedOptions, load
from agents.training.network_agent import NetworkAgent, forget, infer, input_size
from agents.training.network_learner import NetworkLearner
from agents.training.recipes import UsersRecipe
from agents.training.soap import Soap
from agents.training.spread import LARGEST, draw_scenario_like
from agents.training.torch_state import seeded, usable_device
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario
from polar_env.arrays import Array
from polar_env.data.sampler import generator
from polar_env.errors import describe
from polar_env.model.encoding import action_size

PROBE_DRAWS = 2
"""The least batch that batch normalisation takes."""
SPREAD_SHARE, VALIDATION_SCENARIOS = 0.9, 20
SCORE_BYTES_PER_LINK = 512
"""About what the score's own backward pass holds, for each pair of a user with an antenna or a user."""


@contextmanager
def _blaming(network_class: type) -> Iterator[None]:
    """Turn what the user's code raises into one line, with the place in that code."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        files = {inspect.unwrap(each).__code__.co_filename for _, each in inspect.getmembers(network_class, _is_own)}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
        raise InputError(f"the network {network_class.__name__} failed{place}: {describe(error)}") from error


def _is_own(member: Any) -> bool:
    return inspect.isfunction(member) and not str(member.__module__).startswith("torch.")


def _build(
    network_class: type, options: dict[str, Any], scenario: Scenario, seed: int, device: torch.device
) -> torch.nn.Module:
    """The network, run once so that lazy layers take their sizes. The seed fixes what it draws and does not save."""
    with _blaming(network_class), seeded(seed, device):
        network = _checked(network_class(scenario, **options).to(device).eval(), scenario)
        with torch.no_grad():
            forget(network)
            network(_probe(scenario, PROBE_DRAWS, device))
            forget(network)
    return network


def _checked(network: torch.nn.Module, scenario: Scenario) -> torch.nn.Module:
    def as_actions(module: torch.nn.Module, inputs: tuple[torch.Tensor], output: object) -> torch.Tensor:
        shape, name = (len(inputs[0]), action_size(scenario)), type(network).__name__
        if not isinstance(output, torch.Tensor) or output.shape != shape or not output.is_floating_point():
            found = (
                f"{output.dtype} {list(output.shape)}" if isinstance(output, torch.Tensor) else type(output).__name__
            )
            raise InputError(f"the network {name} must return a real tensor of actions {list(shape)}, got {found}")
        return output.float()

    network.register_forward_hook(as_actions)
    return network


def _probe(scenario: Scenario, count: int, device: torch.device) -> torch.Tensor:
    """Numbers of the observation's shape, and within its range."""
    values = np.random.default_rng(0).random((count, input_size(scenario)), np.float32)
    return torch.from_numpy(values).to(device)


class UsersLearner(NetworkLearner):
    """Trains `network_class(scenario, **network_options)`."""

    recipe: UsersRecipe

    def __init__(self, network_class: type, network_options: dict[str, Any], *arguments: Any) -> None:
        self.network_class, self.network_options = network_class, network_options
        super().__init__(*arguments)
        self.max_gradient_norm = self.recipe.max_gradient_norm
        if self.recipe.optimiser == "soap":
            self.optimiser = Soap(self.network.parameters())

    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        self.details = {"build_seed": start.details["build_seed"] if start else self.recipe.seed}
        network = _build(
            self.network_class, self.network_options, self.scenario, self.details["build_seed"], self.device
        )
        if not any(parameter.requires_grad for parameter in network.parameters()):
            raise InputError(f"the network {self.network_class.__name__} has no parameters to train")
        return network

    def network_for(self, scenario: Scenario) -> torch.nn.Module:
        """The network as it is built for another scenario, with the very same parameters."""
        if scenario is self.scenario:
            return self.network
        with _blaming(self.network_class), seeded(self.details["build_seed"], self.device):
            network = self.network_class(scenario, **self.network_options).to(self.device)
        try:
            network.load_state_dict(self.network.state_dict(keep_vars=True), assign=True)
        except RuntimeError as error:
            name, cause = self.network_class.__name__, describe(error)[:200]
            raise InputError(f"spread needs {name} to have the same parameters at every size ({cause})") from None
        return _checked(network.train(self.network.training), scenario)

    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        rng, scenario = generator(self.recipe.seed, "training", iteration, 1), self.scenario
        if self.recipe.spread and rng.random() < (self.recipe.spread_share or SPREAD_SHARE):
            scenario = draw_scenario_like(rng, scenario)
        return self.objective_on(scenario, self.network_for(scenario), iteration)

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        """With `spread`, the scenario has about the weight that it has in training."""
        if not self.recipe.spread:
            return [scenario]
        rng, drawn = np.random.default_rng(0), round(VALIDATION_SCENARIOS * (self.recipe.spread_share or SPREAD_SHARE))
        return [scenario] * max(1, VALIDATION_SCENARIOS - drawn) + [
            draw_scenario_like(rng, scenario) for _ in range(drawn)
        ]

    def bytes_per_draw(self, scenario: Scenario) -> int:
        """Measured, as what autograd keeps for a larger batch beyond what it keeps for a smaller one."""
        if self.recipe.spread:
            scenario = Scenario(**LARGEST, estimation_nmse_db=-10 if scenario.observes_estimate else None)
        growth = self._kept_bytes(scenario, 2 * PROBE_DRAWS) - self._kept_bytes(scenario, PROBE_DRAWS)
        links = scenario.num_users * (scenario.num_antennas + scenario.num_users)
        return (max(0, growth) // PROBE_DRAWS + SCORE_BYTES_PER_LINK * links) * (self.recipe.horizon or 1)

    def _kept_bytes(self, scenario: Scenario, count: int) -> int:
        kept: dict[int, int] = {}
        network = self.network_for(scenario)

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.layout == torch.strided:
                kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with _blaming(self.network_class), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            forget(network)
            actions = network.eval()(_probe(scenario, count, self.device))
            forget(network)
        del actions
        return sum(kept.values())

    def ascend(self, objective: torch.Tensor, iteration: int) -> bool:
        name = self.network_class.__name__
        if not objective.requires_grad:
            raise InputError(f"the actions of {name} carry no gradient; compute them from its parameters, in torch")
        if iteration == 1 and not self.optimiser.state and not objective.isfinite():
            raise InputError(f"the network {name} returns NaN before any training")
        return super().ascend(objective, iteration)

    def advance(self, iteration: int) -> tuple[float, int]:
        with _blaming(self.network_class):
            return super().advance(iteration)

    def act(self, scenario: Scenario, observations: Array) -> Array:
        with _blaming(self.network_class):
            return infer(self.network_for(scenario).eval(), observations, self.device)


class UsersAgent(NetworkAgent):
    """A user's network with the weights of a checkpoint, and with the options that it was trained with."""

    def __init__(
        self, network_class: type, network_options: dict[str, Any], scenario: Scenario, options: TrainedOptions
    ) -> None:
        name, device = network_class.__name__, usable_device(options.device)
        if options.checkpoint is None:
            raise InputError(f"the network {name} needs weights: train it, then give the run's folder as checkpoint=")
        checkpoint = load(name, scenario, options.checkpoint)
        trained_with = checkpoint.recipe["network_options"]
        for key, value in network_options.items():
            if key not in trained_with or str(trained_with[key]) != str(value):
                raise InputError(f"{name} was trained with the options {trained_with}, not with {key}={value}")
        built_for = scenario if checkpoint.scenario.sequential else scenario.one_step()
        network = _build(network_class, trained_with, built_for, checkpoint.details["build_seed"], device)
        has_memory = hasattr(network, "reset")
        if has_memory:
            self.reset = network.reset
        super().__init__(scenario, network, checkpoint, device, None if has_memory else 64 * input_size(scenario))
        self.checkpoint_notes = checkpoint.notes(scenario, network_class)
