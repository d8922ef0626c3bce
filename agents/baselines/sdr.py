"""`sdr`: the least transmit power under a fixed polarization, by semidefinite relaxation.

It follows Shi, Liu, Xu and Zhang (arXiv 1304.0062), who prove that the relaxation is tight.
"""

import numpy as np

from agents.base import Options
from agents.baselines.closed_form import Baseline
from agents.baselines.conic import solved
from agents.estimators.estimate import Estimate
from polar_env import Design, InputError, Scenario, score_design
from polar_env.arrays import TINY, Beams, Complex, PerUser, Rows, squared, total
from polar_env.closed_forms.beams import complete, rzf_beams, rzf_weight
from polar_env.errors import extra
from polar_env.model.components import components_of
from polar_env.model.link import sinr_terms_w
from polar_env.model.support import STANDARD_FIELDS, Support

MAX_UNKNOWNS = 2**12
_LARGEST_SHARE = 1e6
"""A user that would need this many budgets alone is beyond help, and would only upset the solver."""


class Sdr(Baseline):
    """Minimises Σ tr W_k over beam covariances W_k ⪰ 0 and splits, with both thresholds as constraints.

    The optimum's beam directions and power shares then get the transmit power and splits of the best reward, which
    are the optimum's own wherever meeting the thresholds pays. Where that earns less than `rzf`, as it can when the
    thresholds are out of reach, the answer is `rzf`'s. A failure of the solver adds one to `solver_failures`.
    """

    support = Support(*STANDARD_FIELDS, objective=("transmit-power",), polarization=("linear", "circular", "slant"))

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        scenario = self.plain
        parts, users = components_of(scenario), scenario.num_users
        self.rank = min(users, scenario.num_antennas)
        if users * self.rank**2 > MAX_UNKNOWNS:
            raise InputError(f"sdr takes K·min(K, N)² up to {MAX_UNKNOWNS}, got {users * self.rank**2}; use multistart")
        # A threshold with no penalty asks for nothing.
        self.needed_w = np.zeros(users) + parts.thresholds.input_w * (scenario.harvest_penalty > 0)
        sinrs = np.zeros(users) + parts.thresholds.sinr * (scenario.rate_penalty > 0)
        useful, disturbing = sinr_terms_w(scenario, np.ones(users), np.zeros(users))
        self.sinrs = sinrs / np.maximum(useful - disturbing * sinrs, 1 / _LARGEST_SHARE**2)
        self.solver_failures = 0
        self._build()

    def _build(self) -> None:
        """Each user's powers are in units of what it would need alone, which keeps the numbers near one."""
        cp, users, rank = extra("cvxpy", "sca"), self.plain.num_users, self.rank
        # W = A + jB is carried as the real matrix [[A, -B], [B, A]], whose structure the optimum can be given.
        self.covariances = [cp.Variable((2 * rank, 2 * rank), PSD=True) for _ in range(users)]
        self.outers, self.floors = cp.Parameter((users, 4 * rank * rank)), cp.Parameter(users)
        splits = cp.Variable(users, bounds=[0, 1])
        self.units_w = self.needed_w + self.sinrs * (self.plain.noise_w + self.plain.decoder_noise_w) + TINY
        powers = self.outers @ cp.vstack([cp.vec(each, order="C") for each in self.covariances]).T
        received, constraints = cp.sum(powers, axis=1) + self.floors, []
        for k, (sinr, needed_w, unit_w) in enumerate(zip(self.sinrs, self.needed_w, self.units_w, strict=True)):
            if sinr > 0:
                decoder = self.plain.decoder_noise_w / unit_w * cp.inv_pos(splits[k])
                constraints.append(powers[k, k] >= sinr * (received[k] - powers[k, k] + decoder))
            if needed_w > 0:
                constraints.append(received[k] >= needed_w / unit_w * cp.inv_pos(1 - splits[k]))
        self.program = cp.Problem(cp.Minimize(sum(cp.trace(each) for each in self.covariances)), constraints)

    def solve_plain(self, estimate: Estimate) -> Design:
        scenario, ((_, differences, _, rows), error_w) = self.plain, self.planned(estimate)
        fallback = rzf_beams(rows.conj(), rzf_weight(scenario, error_w))
        beams, shares = fallback.copy(), np.ones(rows.shape[:2])
        for draw in range(len(rows)):
            found = self._optimum(rows[draw], None if error_w is None else error_w[draw])
            if found is not None:
                beams[draw], shares[draw] = found, total(squared(found))
        designs = [
            complete(scenario, rows, differences, directions, powers, error_w=error_w)
            for directions, powers in ((beams, shares), (fallback, np.ones_like(shares)))
        ]
        ours, theirs = (score_design(scenario, estimate.mean, design).reward for design in designs)
        return Design(
            *(np.stack(pair)[(theirs > ours) * 1, np.arange(len(rows))] for pair in zip(*designs, strict=True))
        )

    def _optimum(self, rows: Rows, error_w: PerUser | None) -> Beams | None:
        """The beams of least power, at any scale; None if no power meets the thresholds."""
        asks = (self.sinrs > 0) | (self.needed_w > 0)
        alone = np.where(asks, self.units_w / (total(squared(rows)) + TINY), 0.0)
        if not 0 < alone.max() < _LARGEST_SHARE:
            return None
        basis = np.linalg.qr(rows.conj().T)[0]
        reduced = rows @ basis * np.sqrt(asks * alone.sum() / self.units_w)[:, None]
        outers = reduced.conj()[:, :, None] * reduced[:, None, :]
        self.outers.value = np.block([[outers.real, -outers.imag], [outers.imag, outers.real]]).reshape(len(rows), -1)
        noise_w = self.plain.noise_w + (0.0 if error_w is None else error_w * min(alone.sum(), 1.0))
        self.floors.value = asks * noise_w / self.units_w
        if not solved(self.program):
            self.solver_failures += not str(self.program.status).startswith("infeasible")
            return None
        blocks = np.array([each.value for each in self.covariances]).reshape(len(rows), 2, self.rank, 2, self.rank)
        covariances = blocks[:, 0, :, 0] + blocks[:, 1, :, 1] + 1j * (blocks[:, 1, :, 0] - blocks[:, 0, :, 1])
        return self._beams(reduced, covariances) @ basis.T

    def _beams(self, rows: Rows, covariances: Complex) -> Beams:
        """b_k = W_k h_k/√(h_kᴴW_k h_k) keeps each signal. Users that do not decode carry the rest, for harvesting."""
        beams = (covariances @ rows.conj()[..., None])[..., 0]
        beams *= ((self.sinrs > 0) / np.sqrt(abs(total(rows * beams)) + TINY))[:, None]
        levels, directions = np.linalg.eigh(covariances.sum(0) - beams.T @ beams.conj())
        spare = (directions * np.sqrt(np.maximum(levels, 0))).T[::-1]
        for user, beam in zip((self.sinrs == 0).nonzero()[0], spare, strict=False):
            beams[user] = beam
        return beams
