import numpy as np
import pytest

from agents.training.spread import draw_scenario, draw_variant
from polar_env import PRESETS, Scenario
from polar_env.model.encoding import action_size


def test_the_spread_holds_every_kind_of_problem():
    rng = np.random.default_rng(0)
    drawn = [draw_scenario(rng) for _ in range(400)]
    assert {s.objective for s in drawn} == {"sum-rate", "min-rate", "energy-efficiency", "transmit-power"}
    kinds = {
        "time switching": lambda s: s.receiver == "time-switching",
        "one end": lambda s: s.bs_polarization or s.user_polarization,
        "amplitudes": lambda s: "amplitude-phase" in (s.polarization, s.bs_polarization, s.user_polarization),
        "only decodes": lambda s: not s.harvest_thresholds_w.all(),
        "only harvests": lambda s: not s.rate_weights.all(),
        "hungry": lambda s: s.harvest_thresholds_w.max() > 10**-5.5,
        "overloaded": lambda s: s.num_users > s.num_antennas,
        "line of sight": lambda s: s.rician_db > 20,
        "estimated": lambda s: s.estimation_nmse_db is not None,
    }
    assert [name for name, is_kind in kinds.items() if sum(map(bool, map(is_kind, drawn))) < 5] == []


@pytest.mark.parametrize("preset", PRESETS)
def test_a_variant_keeps_the_shapes(preset):
    base, rng = Scenario.load(preset, objective="transmit-power"), np.random.default_rng(1)
    variants = [draw_variant(rng, base) for _ in range(30)]
    assert {(s.channel_shape, action_size(s), s.slots) for s in variants} == {
        (base.channel_shape, action_size(base), base.slots)
    }
    assert len(set(variants)) > 20
