"""Channels from Sionna's 3GPP TR 38.901 models, in this project's conventions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from polar_env import budgets
from polar_env.arrays import Array, rows_within
from polar_env.errors import InputError, choose, describe, extra
from polar_env.model.scenario import Scenario, ScenarioLike

SPEC_VERSION = "19.2"
"""The release of TR 38.901 whose parameter tables are used, whatever Sionna's default becomes."""


class Deployment(NamedTuple):
    """Sionna's model and its options, and where the antennas stand."""

    model: str
    options: dict[str, str]
    station_height_m: float
    user_height_m: float
    least_ground_distance_m: float
    indoors: bool


FIELDS_READ = ("num_users", "antennas_x", "antennas_z", "carrier_ghz", "x_range_m", "y_range_m")
"""The scenario's other fields have no effect on these channels."""
DEPLOYMENTS = {
    "indoor-office": Deployment("InH", {}, 3.0, 1.0, 0.0, indoors=True),
    "umi": Deployment("UMi", {"o2i_model": "low"}, 10.0, 1.5, 10.0, indoors=False),
}


class Tr38901:
    """A base station that faces +y and its users, all with isotropic dual-polarized antennas.

    The channel is the narrowband one at the carrier, with path loss and shadowing.
    """

    def __init__(self, scenario: ScenarioLike, deployment: str) -> None:
        self.scenario = scenario = Scenario.load(scenario)
        self.deployment = choose("deployment", deployment, DEPLOYMENTS)
        if scenario.sequential:
            raise InputError(f"{deployment} gives independent draws, with no time axis; take a scenario with one slot")
        if scenario.user_positions_m is not None:
            raise InputError(f"{deployment} sets the users' heights itself; give a box in place of user_positions_m")
        if not 0.5 <= scenario.carrier_ghz <= 100:
            raise InputError(f"TR 38.901 covers carrier_ghz from 0.5 to 100, got {scenario.carrier_ghz}")
        self.torch, carrier_hz = extra("torch", "sionna"), scenario.carrier_ghz * 1e9
        with self.torch.random.fork_rng(devices=[]):
            self.config = extra("sionna.phy", "sionna").config
        models = extra("sionna.phy.channel.tr38901", "sionna")

        def panel(rows: int, columns: int) -> Any:
            return models.PanelArray(rows, columns, "dual", "VH", "omni", carrier_hz, device="cpu")

        station = panel(scenario.antennas_z, scenario.antennas_x)
        self.model = getattr(models, self.deployment.model)(
            carrier_frequency=carrier_hz,
            ut_array=panel(1, 1),
            bs_array=station,
            direction="downlink",
            spec_version=SPEC_VERSION,
            device="cpu",
            **self.deployment.options,
        )
        # Sionna lists all V ports before all H ports. Ours are the conjugates of its coefficients, so the
        # steering vector keeps its sign if ix counts along -x (the panel's own +y) and iz along -z.
        vertical, horizontal = station.ant_ind_pol1.numpy(), station.ant_ind_pol2.numpy()
        _, across, up = station.ant_pos.numpy()[vertical].T
        order = np.lexsort((-up, across))
        self.ports = np.stack([vertical[order], horizontal[order]], 1)

    def channels(self, ground_m: Array, rolls: Array, seed: int, line_of_sight: bool | None = None) -> Array:
        """G [draws, K, N, 2, 2] for users at (x, y) [draws, K, 2], each rolled by an angle [draws, K]."""
        torch, place, (draws, users, _) = self.torch, self.deployment, ground_m.shape

        def tensor(values: Any, *shape: int) -> Any:
            return torch.tensor(np.broadcast_to(values, shape).copy(), dtype=torch.float32)

        heights = np.full((draws, users, 1), place.user_height_m)
        with torch.random.fork_rng(devices=[]):  # Sionna's seed also reseeds torch's global generator.
            self.config.seed = seed
            self.model.reset_topology()
            try:
                self.model.set_topology(
                    ut_loc=tensor(np.concatenate([ground_m, heights], -1), draws, users, 3),
                    bs_loc=tensor([0, 0, place.station_height_m], draws, 1, 3),
                    ut_orientations=tensor(0, draws, users, 3),
                    bs_orientations=tensor([np.pi / 2, 0, 0], draws, 1, 3),
                    ut_velocities=tensor(0, draws, users, 3),
                    in_state=torch.full((draws, users), place.indoors),
                    los=line_of_sight or "random",
                )
            except (ValueError, RuntimeError) as error:
                raise InputError(f"Sionna refuses these users' positions ({describe(error)})") from None
            paths, _ = self.model(1, 1.0)
        forward = paths.sum((-2, -1))[:, :, :, 0].numpy()[..., self.ports]
        # Its line-of-sight matrix is diag(1, -1); negating the user's H port makes it our identity.
        upright = forward.conj().transpose(0, 1, 3, 4, 2) * [1, -1]
        cos, sin = np.cos(rolls), np.sin(rolls)
        rotations = np.stack([cos, -sin, sin, cos], -1).reshape(draws, users, 1, 2, 2)
        return (upright @ rotations).astype(np.complex64)

    def chunks(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """`count` draws, with users uniform over the floor of the scenario's box and rolled at random."""
        scenario, least_m = self.scenario, self.deployment.least_ground_distance_m
        size = rows_within(budgets.SIONNA_CHUNK, 2**15 * scenario.num_users * scenario.num_antennas, 64)
        low, high = np.transpose(scenario.box_m[:2])
        for start in range(0, count, size):
            ground_m = rng.uniform(low, high, (size, scenario.num_users, 2))
            # The model does not hold nearer than its least distance, so such users move straight out to it.
            bearing = np.arctan2(ground_m[..., 1], ground_m[..., 0])
            reach_m = np.maximum(np.linalg.norm(ground_m, axis=-1), least_m)
            ground_m = reach_m[..., None] * np.stack([np.cos(bearing), np.sin(bearing)], -1)
            rolls = rng.uniform(0, 2 * np.pi, (size, scenario.num_users))
            yield self.channels(ground_m, rolls, int(rng.integers(2**31)))[: count - start]
