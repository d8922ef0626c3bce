"""One frozen, validated description of the problem, and its presets."""

import math
import os
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from polar_env.errors import InputError, unknown
from polar_env.model.channels import CHANNEL_MODELS
from polar_env.model.harvesters import HARVESTERS
from polar_env.settings import FieldError, Lowercase, NoneByName, Settings, toml_settings
from polar_env.units import watts

SPEED_OF_LIGHT_M_PER_S = 299_792_458.0
MAX_ANTENNAS = 4096
MAX_PATH_GAIN_DB = 100
POLARIZATIONS = ("adaptive", "linear", "circular", "slant")

_INDOOR = {
    "channel": "depolarized",
    "x_range_m": (-4, 4),
    "y_range_m": (1, 6),
    "z_range_m": (-3, -1),
    "path_loss_exponent": 2.2,
    "harvest_threshold_dbm": -30,
    "rate_threshold": 1,
    "harvest_penalty": 50,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "paper-rate": {"harvest_penalty": 0},
    "indoor": _INDOOR,
    "dense": _INDOOR | {"num_users": 12, "harvest_threshold_dbm": -35},
}


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower end must come first")
    return bounds


def _one_of(kind: str, names: Any) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(unknown(kind, name, names))
        return name

    return AfterValidator(check)


Dbm = Annotated[float, Field(ge=-200, le=100)]
Metres = Annotated[float, Field(ge=-1e12, le=1e12)]
Range = Annotated[tuple[Metres, Metres], AfterValidator(_in_order)]
Share = Annotated[float, Field(ge=0, le=1)]
NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]


class Scenario(Settings):
    """Everything that defines the problem. The defaults are the `paper` preset (Table I)."""

    num_users: Annotated[int, Field(ge=1, le=256)] = 4
    """K, the number of users."""
    antennas_x: Annotated[int, Field(ge=1)] = 4
    """Columns of the half-wavelength array."""
    antennas_z: Annotated[int, Field(ge=1)] = 4
    """Rows of the array."""
    max_power_dbm: Dbm = 30.0
    """The transmit power budget."""
    rate_threshold: NonNegative = 0.4
    """R_th, each user's least rate in bit/s/Hz."""
    harvest_threshold_dbm: Dbm = -40.0
    """P_th, each user's least harvested power."""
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
    harvest_efficiency: Annotated[float, Field(gt=0, le=1)] = 0.8
    """χ, the linear harvester's efficiency."""
    rate_penalty: NonNegative = 10.0
    """ρ, the price of one bit/s/Hz of rate shortfall."""
    harvest_penalty: NonNegative = 10.0
    """η, the price of a user that harvests nothing."""
    channel: Annotated[str, Lowercase, _one_of("channel", CHANNEL_MODELS)] = "kronecker"
    """The channel model: kronecker or depolarized."""
    polarization: Annotated[str, Lowercase, _one_of("polarization", POLARIZATIONS)] = "adaptive"
    """adaptive, or fixed: linear, circular or slant."""
    estimation_nmse_db: Annotated[Annotated[float, Field(ge=-100, le=20)] | None, NoneByName] = None
    """Agents observe an estimate with this normalised mean squared error; none is the true channel."""
    phase_bits: Annotated[Annotated[int, Field(ge=1, le=16)] | None, NoneByName] = None
    """The phase shifters' resolution; none is continuous."""
    harvester: Annotated[str, Lowercase, _one_of("harvester", HARVESTERS)] = "linear"
    """The harvester: linear or logistic."""
    harvester_saturation_dbm: Dbm = -24.0
    """M, the logistic harvester's greatest output."""
    harvester_midpoint_dbm: Dbm = -26.0
    """b, the input at which the logistic curve is steepest."""
    harvester_steepness_per_w: Positive = 1e6
    """a, the logistic curve's steepness."""

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.num_antennas > MAX_ANTENNAS:
            raise ValueError(f"antennas_x × antennas_z is {self.num_antennas}; the limit is {MAX_ANTENNAS}")
        nearest_m = math.hypot(*(min(max(0.0, low), high) for low, high in self.box_m))
        loss_db = 10 * self.path_loss_exponent * math.log10(max(nearest_m, self.min_distance_m))
        if 20 * math.log10(self.wavelength_m / (4 * math.pi)) - loss_db > MAX_PATH_GAIN_DB:
            raise ValueError(
                f"carrier_ghz, min_distance_m and path_loss_exponent give a path gain above {MAX_PATH_GAIN_DB} dB"
            )
        return self

    @classmethod
    def load(cls, source: "ScenarioLike" = "paper", /, **overrides: Any) -> "Scenario":
        """Build a scenario from a preset's name, a TOML file or another scenario, then override fields."""
        if isinstance(source, Scenario):
            return source.replace(**overrides) if overrides else source
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"a scenario is a preset's name, a TOML file or a Scenario; got {type(source).__name__}")
        path = Path(source)
        if str(source).strip().lower() in PRESETS or not (path.suffix or path.is_file()):
            return cls(**_preset(str(source)) | overrides)
        with toml_settings(path) as table:
            from_file = cls(**_preset(table.pop("preset", "paper")) | table)
        return from_file.replace(**overrides)

    @property
    def preset(self) -> str | None:
        """The name of the preset that this scenario equals, if any."""
        return next((name for name in PRESETS if self == Scenario.load(name)), None)

    def nearest_preset(self) -> tuple[str, dict[str, Any]]:
        """The shortest way to state this scenario: a preset and the overrides on it."""
        options = [(name, self.differences(Scenario.load(name))) for name in PRESETS]
        return min(options, key=lambda option: len(option[1]))

    def __str__(self) -> str:
        name, overrides = self.nearest_preset()
        return ", ".join([name, *(f"{field}={value}" for field, value in overrides.items())])

    @property
    def num_antennas(self) -> int:
        """N."""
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
    def harvest_threshold_w(self) -> float:
        return watts(self.harvest_threshold_dbm)

    @property
    def noise_w(self) -> float:
        return watts(self.noise_dbm)

    @property
    def decoder_noise_w(self) -> float:
        return watts(self.decoder_noise_dbm)

    @property
    def sinr_threshold(self) -> float:
        """The SINR that gives the rate threshold, held below what overflows."""
        return 2 ** min(self.rate_threshold, 200) - 1


ScenarioLike: TypeAlias = Scenario | str | os.PathLike[str]


def _preset(name: object) -> dict[str, Any]:
    key = str(name).strip().lower()
    if key not in PRESETS:
        raise FieldError(unknown("preset", name, PRESETS), "preset")
    return PRESETS[key]
