"""From Stable-Baselines3's reset options, a dict for each env, to the native vector env's."""

from typing import Any, NamedTuple

import numpy as np

from polar_env import InputError

Options = dict[str, Any]
_TRACES = ("channels", "arrivals")


class BatchOptions(NamedTuple):
    """The options of one reset of all the envs.

    Example:
        >>> BatchOptions.of([{}, {"arrivals": 2.0}], num_envs=2).resets()
        [{}, {'arrivals': [array(2.), array(2.)], 'reset_mask': array([False,  True])}]
    """

    shared: Options
    """Those that change the scenario, which the envs share."""
    traces: list[Options]
    """Each env's own channels and arrivals."""

    @classmethod
    def of(cls, options: list[Options] | Options | None, num_envs: int) -> "BatchOptions":
        """From one dict for every env, or a list with one for each."""
        each = [options or {}] * num_envs if isinstance(options, dict | None) else [one or {} for one in options]
        if len(each) != num_envs:
            raise InputError(f"a list of options needs one for each of the {num_envs} envs, got {len(each)}")
        shared = {name: value for one in each for name, value in one.items() if name not in _TRACES}
        for name, value in shared.items():
            if not all(name in one and (one[name] is value or np.array_equal(one[name], value)) for one in each):
                raise InputError(f"the envs share one scenario, so the option {name} must be the same for them all")
        return cls(shared, [{name: np.array(one[name]) for name in _TRACES if name in one} for one in each])

    def resets(self) -> list[Options]:
        """The native options of a reset of all the envs, then of one for each group that was given other traces."""
        kinds = {tuple(own): own for own in self.traces}
        resets = [] if len(kinds) == 1 else [self.shared]
        for names, example in kinds.items():
            rows = {name: [own.get(name, example[name]) for own in self.traces] for name in names}
            if len(kinds) == 1:
                resets.append(self.shared | rows)
            elif names:
                mask = np.array([tuple(own) == names for own in self.traces])
                resets.append(self.shared | rows | {"reset_mask": mask})
        return resets
