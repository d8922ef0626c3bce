"""A scenario's fields and their ranges. The components read these; `Scenario` adds the checks that need them."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from polar_env.arrays import PerUser
from polar_env.errors import InputError
from polar_env.settings import Lowercase, NoneByName, Settings
from polar_env.units import watts

SPEED_OF_LIGHT_M_PER_S = 299_792_458.0
PER_USER_FIELDS = ("rate_threshold", "harvest_threshold_dbm", "rate_weight")
BOX_FIELDS = ("x_range_m", "y_range_m", "z_range_m")
PILOT_FIELDS = ("pilot_power_dbm", "bs_noise_dbm", "coherence_symbols", "sounding")
TIME_FIELDS = (
    "slots",
    "fading_correlation",
    "blockage_db",
    "blocked_share",
    "blocked_slots",
    "battery_slots",
    "buffer_slots",
    "arrival_probability",
)


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower end must come first")
    return bounds


def _one_or_tuple(value: Any) -> Any:
    """A list, an array or text such as "2,6,1" as a tuple, and one of a single value as that value."""
    if isinstance(value, str):
        value = re.split(r"\s*[,;]\s*|\s+", value.strip().strip("[]()").strip())
    elif isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return value
    if any(isinstance(entry, bool) for entry in value):
        raise ValueError("true and false are not values of this field")
    return value[0] if len(value) == 1 else tuple(value)


def _points(value: Any) -> Any:
    """Rows of x, y and z, from rows, from one list of all the numbers, or from text such as "1,2,-1; 0,3,-2"."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list | tuple) and not any(isinstance(entry, list | tuple | np.ndarray) for entry in value):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    numbers = re.findall(r"[^][(),;\s]+", value)
    if [word.lower() for word in numbers] == ["none"]:
        return None
    if len(numbers) % 3:
        raise ValueError("give three numbers, x, y and z, for each user")
    return [numbers[start : start + 3] for start in range(0, len(numbers), 3)]


T = TypeVar("T")
OneOrEach: TypeAlias = Annotated[
    Annotated[T, Tag("one")] | Annotated[tuple[T, ...], Tag("each")],
    Discriminator(lambda value: "each" if isinstance(value, tuple) else "one"),
    BeforeValidator(_one_or_tuple),
]
Dbm = Annotated[float, Field(ge=-200, le=100)]
Metres = Annotated[float, Field(ge=-1e12, le=1e12)]
Range = Annotated[tuple[Metres, Metres], AfterValidator(_in_order)]
Share = Annotated[float, Field(ge=0, le=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]
NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Name = Annotated[str, Lowercase]


@lru_cache(maxsize=256)
def _for_each_user(values: float | tuple[float | None, ...] | None, users: int, in_dbm: bool = False) -> PerUser:
    each = values if isinstance(values, tuple) else (values,) * users
    array = np.array([0.0 if value is None else watts(value) if in_dbm else value for value in each], np.float64)
    array.flags.writeable = False
    return array


class ScenarioFields(Settings):
    """The fields of a `Scenario`, and the quantities that follow from them alone."""

    model_config = ConfigDict(extra="allow")  # The parameters of a plugin's components.
    __slots__ = ("_components",)  # Where `components_of` keeps its answer, out of copies, pickles and records.

    num_users: Annotated[int, Field(ge=1, le=256)] = 4
    """K, the number of users."""
    antennas_x: Annotated[int, Field(ge=1)] = 4
    """Columns of the half-wavelength array."""
    antennas_z: Annotated[int, Field(ge=1)] = 4
    """Rows of the array."""
    max_power_dbm: Dbm = 30.0
    """The transmit power budget."""
    rate_threshold: OneOrEach[NonNegative] = 0.4
    """R_th, each user's least rate in bit/s/Hz: one value, or one for each user."""
    harvest_threshold_dbm: OneOrEach[Annotated[Dbm | None, NoneByName]] = -40.0
    """P_th, each user's least harvested power: one value, or one for each user; none only decodes."""
    noise_dbm: Dbm = -60.0
    """σ², the noise at the antenna."""
    decoder_noise_dbm: Dbm = -60.0
    """σ²_id, the noise added after the split."""
    inverse_xpd: Share = 0.3
    """υ, the inverse cross-polarization discrimination."""
    rician_db: Annotated[float, Field(ge=-100, le=100)] = 0.0
    """β, the Rician factor."""
    carrier_ghz: Positive = 6.0
    """The carrier frequency."""
    path_loss_exponent: NonNegative = 3.0
    """ψ, the path-loss exponent."""
    x_range_m: Range = (-20.0, 20.0)
    """The users' box along the array's columns."""
    y_range_m: Range = (0.0, 20.0)
    """The users' box, away from the array."""
    z_range_m: Range = (-20.0, 0.0)
    """The users' box in height."""
    csi_uncertainty: Share = 0.0
    """δ, the paper's loss for imperfect channel knowledge."""
    min_distance_m: Positive = 1.0
    """Path loss uses at least this distance."""
    harvest_efficiency: PositiveShare = 0.8
    """χ, the linear harvester's efficiency."""
    rate_penalty: NonNegative = 10.0
    """ρ, the price of one bit/s/Hz of rate shortfall."""
    harvest_penalty: NonNegative = 10.0
    """η, the price of a user that harvests nothing."""
    channel: Name = "kronecker"
    """The channel model: kronecker, depolarized, or one that a plugin registers."""
    polarization: Name = "adaptive"
    """At both ends: adaptive, amplitude-phase, rotatable or switchable, or fixed: linear, circular or slant."""
    estimation_nmse_db: Annotated[Annotated[float, Field(ge=-100, le=20)] | None, NoneByName] = None
    """Agents observe an estimate with this normalised mean squared error; none is the true channel."""
    phase_bits: Annotated[Annotated[int, Field(ge=1, le=16)] | None, NoneByName] = None
    """The phase shifters' resolution; none is continuous."""
    harvester: Name = "linear"
    """The harvester: linear, logistic, or one that a plugin registers."""
    harvester_saturation_dbm: Dbm = -24.0
    """M, the logistic harvester's greatest output."""
    harvester_midpoint_dbm: Dbm = -26.0
    """b, the input at which the logistic curve is steepest."""
    harvester_steepness_per_w: Positive = 1e6
    """a, the logistic curve's steepness."""
    rate_weight: OneOrEach[NonNegative] = 1.0
    """w, what a user's rate counts for in the objective: one value, or one for each user."""
    objective: Name = "sum-rate"
    """sum-rate, min-rate, energy-efficiency, transmit-power, or one that a plugin registers."""
    amplifier_efficiency: PositiveShare = 0.35
    """Under energy-efficiency, the share of the amplifier's supply that is radiated."""
    circuit_power_dbm: Dbm = 30.0
    """Under energy-efficiency, P_c: the power used whatever is sent."""
    receiver: Name = "power-splitting"
    """power-splitting or time-switching."""
    bs_polarization: Annotated[Name | None, NoneByName] = None
    """The base station's kind of polarization, or dual for a radio chain on each port; none follows `polarization`."""
    user_polarization: Annotated[Name | None, NoneByName] = None
    """The users' kind of polarization; none follows `polarization`."""
    user_gain_db: Annotated[Annotated[float, Field(ge=-100, le=100)] | None, NoneByName] = None
    """‖q‖², the gain of a user's combiner, where 0 is passive; none is the paper's 2, or 1 for linear."""
    slots: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    """The slots of an episode; above 1 the problem is sequential."""
    fading_correlation: Share = 0.0
    """c, the correlation of the scattering from one slot to the next."""
    blockage_db: Annotated[float, Field(ge=0, le=200)] = 0.0
    """The loss of a blocked user's channel."""
    blocked_share: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of slots in which a user is blocked."""
    blocked_slots: Annotated[float, Field(ge=1)] = 10.0
    """The mean length of a blockage."""
    battery_slots: NonNegative = 0.0
    """A battery's capacity, in slots of consumption."""
    buffer_slots: NonNegative = 0.0
    """A queue's capacity, in multiples of the rate threshold."""
    arrival_probability: PositiveShare = 1.0
    """p, the chance that a user gets R_th / p of data in a slot."""
    antenna_power_dbm: Annotated[Dbm | None, NoneByName] = None
    """The most that any one antenna's radio chain may send; none is no limit."""
    insertion_loss_db: Annotated[float, Field(ge=0, le=100)] = 0.0
    """The loss at each end that can turn its polarization."""
    user_positions_m: Annotated[tuple[tuple[Metres, Metres, Metres], ...] | None, BeforeValidator(_points)] = None
    """x, y and z of each user, in place of the box; none draws them."""
    scattered_paths: Annotated[Annotated[int, Field(ge=1, le=1024)] | None, NoneByName] = None
    """L, the directions from which a user's scattering comes; none is independent at each antenna."""
    pilot_power_dbm: Annotated[Dbm | None, NoneByName] = None
    """p, a user's power while it sends the pilots from which the channel is estimated; none needs no pilots."""
    bs_noise_dbm: Dbm = -90.0
    """σ²_bs, the noise of each of the base station's radio chains, as it receives pilots."""
    coherence_symbols: Annotated[int, Field(ge=1, le=10**12)] = 200
    """T, the symbols in a slot, pilots included."""
    sounding: Annotated[Literal["full", "one-round"], Lowercase] = "full"
    """full sends pilots on every pair of polarizations; one-round on the one that the last action chose."""

    @property
    def num_antennas(self) -> int:
        """N, the number of antennas."""
        return self.antennas_x * self.antennas_z

    @property
    def channel_shape(self) -> tuple[int, int, int, int]:
        """The shape of one draw: user, antenna, base-station port, user port."""
        return self.num_users, self.num_antennas, 2, 2

    @property
    def box_m(self) -> tuple[tuple[float, float], ...]:
        return self.x_range_m, self.y_range_m, self.z_range_m

    @property
    def wavelength_m(self) -> float:
        return SPEED_OF_LIGHT_M_PER_S / (self.carrier_ghz * 1e9)

    @property
    def max_power_w(self) -> float:
        return watts(self.max_power_dbm)

    @property
    def noise_w(self) -> float:
        return watts(self.noise_dbm)

    @property
    def decoder_noise_w(self) -> float:
        return watts(self.decoder_noise_dbm)

    @property
    def rate_thresholds(self) -> PerUser:
        """Each user's R_th in bit/s/Hz, read-only [K]."""
        return _for_each_user(self.rate_threshold, self.num_users)

    @property
    def rate_weights(self) -> PerUser:
        """Each user's w, read-only [K]."""
        return _for_each_user(self.rate_weight, self.num_users)

    @property
    def harvest_thresholds_w(self) -> PerUser:
        """Each user's P_th, read-only [K]; 0 for a user that only decodes."""
        return _for_each_user(self.harvest_threshold_dbm, self.num_users, True)

    @property
    def users_differ(self) -> bool:
        """Whether some users have another threshold or weight than others."""
        values = (getattr(self, name) for name in PER_USER_FIELDS)
        return any(isinstance(each, tuple) and len(set(each)) > 1 for each in values)

    @property
    def sequential(self) -> bool:
        """Whether an episode has more than one slot."""
        return self.slots > 1

    @property
    def observes_estimate(self) -> bool:
        """Whether agents see an estimate in place of the true channel."""
        return self.estimation_nmse_db is not None or self.pilot_power_dbm is not None

    @property
    def harvest_threshold_w(self) -> float:
        """The P_th that all users share; 0 if they only decode."""
        levels_w = self.harvest_thresholds_w
        if (levels_w != levels_w[0]).any():
            raise InputError("the users' harvesting thresholds differ; use harvest_thresholds_w")
        return float(levels_w[0])
