"""The search as an agent."""

from agents.base import Options, Solver
from agents.optimiser.problem import Effort
from agents.optimiser.search import Search
from agents.optimiser.starting import Rule
from polar_env import Design, Scenario
from polar_env.arrays import Channels
from polar_env.model.estimation import posterior


class SearchingSolver(Solver):
    """Maximises the scenario's reward, or its mean over what the true channel may be."""

    def __init__(self, scenario: Scenario, options: Options, rule: Rule, effort: Effort) -> None:
        super().__init__(scenario, options)
        self.search = Search(scenario, rule, effort, options.seed, options.threads)
        self.threads = self.search.threads

    def solve(self, channels: Channels) -> Design:
        if self.scenario.estimation_nmse_db is None:
            return self.search.solve(channels)
        mean, error = posterior(self.scenario, channels)
        return self.search.solve(mean, error=error)
