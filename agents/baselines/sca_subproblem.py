"""The convex subproblem of `sca`, compiled once for a scenario."""

from typing import Any, NamedTuple

import numpy as np

from agents.baselines.conic import solved
from polar_env import Scenario
from polar_env.arrays import Array, Beams, Complex, PerDraw, PerUser, Real, Rows, clip, diagonal, squared, total
from polar_env.closed_forms.estimation_error import expected_powers, margin
from polar_env.closed_forms.levels import ReceivedPowers
from polar_env.closed_forms.split import needed_input_w
from polar_env.errors import extra
from polar_env.model.link import sinr_terms_w
from polar_env.model.score import rates_and_harvest
from polar_env.units import BITS_PER_NAT

LEAST_SPLIT = 1e-4


class Iterate(NamedTuple):
    """What some beams deliver, with the best splits for it."""

    reception: ReceivedPowers
    splits: PerUser
    reward: PerDraw

    @classmethod
    def of(cls, scenario: Scenario, rows: Rows, beams: Beams, error_w: PerUser | None) -> "Iterate":
        reception = ReceivedPowers.at_full_power(scenario, *expected_powers(scenario, rows, beams, error_w))
        splits = reception.best_splits(scenario)
        return cls(reception, splits, reception.reward(scenario, splits))

    def targets(self, scenario: Scenario) -> tuple[PerUser, PerUser]:
        """The rates and the harvesters' inputs to aim at: the thresholds, with margins under an error.

        The input is what the split of the best expected reward gives. The rate's margin leaves the chance of a
        shortfall at which its expected penalty costs what a bit is worth.
        """
        signal_w, interference_noise_w, deviations, _ = self.reception
        rates, inputs_w = scenario.rate_thresholds, needed_input_w(scenario) + 0 * signal_w
        if deviations is None:
            return rates, inputs_w
        own, low = (
            rates_and_harvest(scenario, signal_w / factor, interference_noise_w, self.splits)[0]
            for factor in (1, 1 + deviations.sinr)
        )
        weight = scenario.rate_weights.mean()
        rates = rates + (rates > 0) * (own - low) * margin(np.minimum(weight / (weight + scenario.rate_penalty), 0.5))
        kept_w = (1 - self.splits) * (signal_w + interference_noise_w)
        return rates, clip(kept_w, inputs_w * (1 + deviations.received), inputs_w * (1 + deviations.received) ** 4)


class Subproblem:
    """Maximises a concave lower bound on the reward, tight at the present design.

    The variables are the beams (in the span of the channels), the splits, and phase steps within a trust region.
    The SINR |y|²/D and the received power are convex, so their tangents bound them from below. Both thresholds
    have slacks at the scenario's own penalties, so the present design is always feasible. Each user's amplitudes
    are in units of its present √D, which keeps the numbers near one.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.cp = cp = extra("cvxpy", "sca")
        self.scenario = scenario
        users, nodes = scenario.num_users, scenario.num_users + scenario.num_antennas
        rank = min(users, scenario.num_antennas)
        self.beams, self.phase_steps = cp.Variable((2 * rank, users)), cp.Variable(nodes)
        amplitudes, splits, root = cp.Variable((2 * users, users)), cp.Variable(users), cp.Variable(users)
        decoder, rates, inputs = cp.Variable(users), cp.Variable(users), cp.Variable(users)
        shapes = {
            "rows": (2 * users, 2 * rank),
            "phase_slopes": (2 * users * users, nodes),
            "sinr_tangent": (2 * users, users),
            "input_tangent": (2 * users, users),
            **dict.fromkeys(
                ["noise", "decoder_noise", "input_offset", "sinr_share", "rate", "least_rate", "root", "root_squared"],
                (users,),
            ),
        }
        self.parameters = p = {name: cp.Parameter(shape) for name, shape in shapes.items()}

        def by_user(terms: Any) -> Any:
            return cp.sum(terms[:users] + terms[users:], axis=1)

        self_interference = sinr_terms_w(scenario, np.ones(1), np.zeros(1))[1]
        emphasis = np.tile(np.sqrt(1 + (self_interference - 1) * np.eye(users)), (2, 1))
        disturbance, relative_sinr = cp.Variable(users), cp.Variable(users)
        moved = cp.reshape(p["phase_slopes"] @ self.phase_steps, (2 * users, users), order="C")
        constraints = [
            cp.norm(self.beams, "fro") <= 1,
            self.phase_steps <= 1,
            self.phase_steps >= -1,
            amplitudes == p["rows"] @ self.beams + moved,
            splits <= 1,
            cp.SOC(decoder + splits, cp.vstack([2 * p["decoder_noise"], decoder - splits])),
            disturbance >= by_user(cp.square(cp.multiply(emphasis, amplitudes))) + p["noise"] + decoder,
            relative_sinr <= by_user(cp.multiply(p["sinr_tangent"], amplitudes)) - disturbance,
            rates <= p["rate"] + BITS_PER_NAT * cp.log(1 + cp.multiply(p["sinr_share"], relative_sinr - 1)),
            inputs <= by_user(cp.multiply(p["input_tangent"], amplitudes)) + p["input_offset"],
            cp.SOC(inputs + 1 - splits, cp.vstack([2 * root, inputs - 1 + splits])),  # root² ≤ (1 - ζ)·input
        ]
        harvest_gaps = cp.pos(1 - 2 * cp.multiply(p["root"], root) + p["root_squared"])
        harvest_prices = scenario.harvest_penalty * (scenario.harvest_thresholds_w > 0)
        rate_prices = scenario.rate_penalty * (scenario.rate_thresholds > 0)
        penalty = rate_prices @ cp.pos(p["least_rate"] - rates) + harvest_prices @ harvest_gaps
        self.problem = cp.Problem(cp.Maximize(scenario.rate_weights @ rates - penalty), constraints)

    def solve(self, parts: tuple[Rows, ...], beams: Beams, point: Iterate, trust: float) -> tuple[Real, Complex] | None:
        """The best phase steps and the amplitudes y[k, j] that go with them, or None if the solver fails."""
        scenario, (rows, with_antennas, with_users) = self.scenario, parts
        users, got, (least_rates, needed_w) = scenario.num_users, point.reception, point.targets(scenario)
        total_w = got.signal_w + got.interference_noise_w
        harvests = (needed_w > 0) & (scenario.harvest_penalty > 0)
        splits, needed_w = (
            clip(point.splits, LEAST_SPLIT, 1 - LEAST_SPLIT * harvests),
            np.where(needed_w > 0, needed_w, total_w),
        )
        useful_w, disturbing_w = sinr_terms_w(scenario, got.signal_w, got.interference_noise_w)
        disturbance_w = disturbing_w + scenario.decoder_noise_w / splits
        unit = np.sqrt(disturbance_w)[:, None]
        reduced = rows @ np.linalg.qr(rows.conj().T)[0] / unit
        amplitudes, sinr = rows @ beams.T / unit, useful_w / disturbance_w
        by_user = (with_users @ beams.T)[..., None] * np.eye(users)[:, None]
        phase_slopes = -1j * trust * np.concatenate([with_antennas[:, None] * beams, by_user], -1) / unit[..., None]
        own, beamed_w = diagonal(amplitudes), squared(amplitudes) * unit**2
        # What no beam's direction changes: the noise, and an estimation error's power.
        floor_w: float | PerUser = scenario.noise_w
        if got.deviations is not None:
            floor_w = np.maximum(got.interference_noise_w - total(beamed_w) + diagonal(beamed_w), floor_w)
        supply = (1 - splits) * total_w / needed_w
        values = {
            "rows": np.block([[reduced.real, -reduced.imag], [reduced.imag, reduced.real]]),
            "phase_slopes": _parts(phase_slopes).reshape(2 * users * users, -1),
            "sinr_tangent": _parts(np.diag(2 * own / np.maximum(abs(own) ** 2, 1e-12))),
            "input_tangent": _parts(2 * amplitudes * unit**2 / needed_w[:, None]),
            "input_offset": (total_w - 2 * total(beamed_w)) / needed_w,
            "noise": floor_w / disturbance_w,
            "decoder_noise": np.sqrt(scenario.decoder_noise_w / disturbance_w),
            "sinr_share": sinr / (1 + sinr),
            "rate": np.log2(1 + sinr),
            "least_rate": least_rates,
            "root": np.sqrt(supply),
            "root_squared": supply,
        }
        for name, value in values.items():
            self.parameters[name].value = value
        # Steps longer than 0.9 stall on the exponential cones.
        if not solved(self.problem, max_step_fraction=0.9, tol_gap_abs=1e-6, tol_gap_rel=1e-6, tol_feas=1e-7):
            return None
        real, imaginary = np.split(self.beams.value, 2)
        return trust * self.phase_steps.value, unit * (
            reduced @ (real + 1j * imaginary) + phase_slopes @ self.phase_steps.value
        )


def _parts(z: Array) -> Real:
    return np.concatenate([z.real, z.imag])
