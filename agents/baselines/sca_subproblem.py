"""The convex subproblem of `sca`, compiled once for a scenario."""

import warnings

import numpy as np

from agents.optimiser.prices import Reception
from polar_env import Scenario
from polar_env.arrays import Array, clip
from polar_env.closed_forms.split import needed_input_w
from polar_env.errors import extra
from polar_env.model.score import BITS_PER_NAT, useful_and_clutter_w

LEAST_SPLIT = 1e-4


class Subproblem:
    """Maximises a concave lower bound on the reward, tight at the present design.

    The variables are the beams (in the span of the channels), the splits, and phase turns within a trust region.
    The SINR |y|²/D and the received power are convex, so their tangents bound them from below. Both thresholds
    have slacks at the scenario's own penalties, so the present design is always feasible. Each user's amplitudes
    are in units of its present √D, which keeps the numbers near one.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.cp = cp = extra("cvxpy", "sca")
        self.scenario = scenario
        users, nodes = scenario.num_users, scenario.num_users + scenario.num_antennas
        rank = min(users, scenario.num_antennas)
        self.beams, self.turns = cp.Variable((2 * rank, users)), cp.Variable(nodes)
        amplitudes, splits, root = cp.Variable((2 * users, users)), cp.Variable(users), cp.Variable(users)
        decoder, rates, inputs = cp.Variable(users), cp.Variable(users), cp.Variable(users)
        shapes = {
            "rows": (2 * users, 2 * rank),
            "turning": (2 * users * users, nodes),
            "sinr_tangent": (2 * users, users),
            "input_tangent": (2 * users, users),
            **dict.fromkeys(
                ["noise", "decoder_noise", "input_offset", "sinr_share", "rate", "root", "root_squared"],
                (users,),
            ),
        }
        self.parameters = p = {name: cp.Parameter(shape) for name, shape in shapes.items()}

        def by_user(terms: Array) -> Array:
            return cp.sum(terms[:users] + terms[users:], axis=1)

        self_interference = scenario.csi_uncertainty * (users - 1)
        emphasis = np.tile(np.sqrt(1 + (self_interference - 1) * np.eye(users)), (2, 1))
        disturbance, relative_sinr = cp.Variable(users), cp.Variable(users)
        turned = cp.reshape(p["turning"] @ self.turns, (2 * users, users), order="C")
        constraints = [
            cp.norm(self.beams, "fro") <= 1,
            self.turns <= 1,
            self.turns >= -1,
            amplitudes == p["rows"] @ self.beams + turned,
            splits <= 1,
            cp.SOC(decoder + splits, cp.vstack([2 * p["decoder_noise"], decoder - splits])),
            disturbance >= by_user(cp.square(cp.multiply(emphasis, amplitudes))) + p["noise"] + decoder,
            relative_sinr <= by_user(cp.multiply(p["sinr_tangent"], amplitudes)) - disturbance,
            rates <= p["rate"] + BITS_PER_NAT * cp.log(1 + cp.multiply(p["sinr_share"], relative_sinr - 1)),
            inputs <= by_user(cp.multiply(p["input_tangent"], amplitudes)) + p["input_offset"],
            cp.SOC(inputs + 1 - splits, cp.vstack([2 * root, inputs - 1 + splits])),  # root² ≤ (1 - ζ)·input
        ]
        harvest_gaps = cp.pos(1 - 2 * cp.multiply(p["root"], root) + p["root_squared"])
        penalty = (
            scenario.rate_penalty * cp.pos(scenario.rate_threshold - rates) + scenario.harvest_penalty * harvest_gaps
        )
        self.problem = cp.Problem(cp.Maximize(cp.sum(rates - penalty)), constraints)

    def solve(self, parts: tuple[Array, ...], beams: Array, got: Reception, trust: float) -> tuple[Array, Array] | None:
        """The best turns and the amplitudes y[k, j] that go with them, or None if the solver fails."""
        scenario, (rows, with_antennas, with_users) = self.scenario, parts
        users, needed_w = scenario.num_users, needed_input_w(scenario)
        splits = clip(got.splits, LEAST_SPLIT, 1 - LEAST_SPLIT * bool(scenario.harvest_penalty))
        useful, clutter = useful_and_clutter_w(scenario, got.signal_w, got.background_w)
        disturbance_w = clutter + scenario.decoder_noise_w / splits
        unit = np.sqrt(disturbance_w)[:, None]
        reduced = rows @ np.linalg.qr(rows.conj().T)[0] / unit
        amplitudes, sinr = rows @ beams.T / unit, useful / disturbance_w
        by_user = (with_users @ beams.T)[..., None] * np.eye(users)[:, None]
        turning = -1j * trust * np.concatenate([with_antennas[:, None] * beams, by_user], -1) / unit[..., None]
        own, total_w = np.diag(amplitudes), got.signal_w + got.background_w
        supply = (1 - splits) * total_w / needed_w
        values = {
            "rows": np.block([[reduced.real, -reduced.imag], [reduced.imag, reduced.real]]),
            "turning": _parts(turning).reshape(2 * users * users, -1),
            "sinr_tangent": _parts(np.diag(2 * own / np.maximum(abs(own) ** 2, 1e-12))),
            "input_tangent": _parts(2 * amplitudes * unit**2 / needed_w),
            "input_offset": (2 * scenario.noise_w - total_w) / needed_w,
            "noise": scenario.noise_w / disturbance_w,
            "decoder_noise": np.sqrt(scenario.decoder_noise_w / disturbance_w),
            "sinr_share": sinr / (1 + sinr),
            "rate": np.log2(1 + sinr),
            "root": np.sqrt(supply),
            "root_squared": supply,
        }
        for name, value in values.items():
            self.parameters[name].value = value
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # An inaccurate answer is judged by its true reward.
                self.problem.solve(
                    solver="CLARABEL",
                    warm_start=False,
                    direct_solve_method="qdldl",
                    max_step_fraction=0.9,  # Longer steps stall on the exponential cones.
                    tol_gap_abs=1e-6,
                    tol_gap_rel=1e-6,
                    tol_feas=1e-7,
                    enforce_dpp=True,
                )
        except self.cp.SolverError:
            return None
        if self.beams.value is None or not np.isfinite(self.beams.value).all():
            return None
        real, imaginary = np.split(self.beams.value, 2)
        return trust * self.turns.value, unit * (reduced @ (real + 1j * imaginary) + turning @ self.turns.value)


def _parts(z: Array) -> Array:
    return np.concatenate([z.real, z.imag])
