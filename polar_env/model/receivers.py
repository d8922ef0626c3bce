"""How a user divides what it receives between its decoder and its harvester."""

from abc import ABC, abstractmethod
from typing import ClassVar

from polar_env.arrays import TINY, PerUser, namespace
from polar_env.errors import unknown
from polar_env.model.fields import ScenarioFields
from polar_env.model.harvesters import Harvester
from polar_env.settings import FieldError
from polar_env.units import BITS_PER_NAT


class Receiver(ABC):
    """Rates and harvested powers, given the split ζ."""

    switches_time: ClassVar[bool]

    def __init__(self, scenario: ScenarioFields, harvester: Harvester) -> None:
        self.decoder_noise_w, self.harvester = scenario.decoder_noise_w, harvester

    @abstractmethod
    def rates(self, useful_w: PerUser, interference_noise_w: PerUser, splits: PerUser | float) -> PerUser:
        """R_k in bit/s/Hz, from the useful power and from the interference with the antenna's noise."""

    @abstractmethod
    def harvested_w(self, received_w: PerUser, splits: PerUser | float) -> PerUser:
        """P_k, from all that reaches the user."""

    @abstractmethod
    def needed_useful_w(self, rates: PerUser, received_w: PerUser, splits: PerUser) -> PerUser:
        """How much of all that reaches the user must be useful, for it to have these rates."""


def capacity(sinr: PerUser) -> PerUser:
    """log2(1 + SINR)."""
    return namespace(sinr).log1p(sinr) * BITS_PER_NAT


def split_rate(
    splits: PerUser | float, useful_w: PerUser, interference_noise_w: PerUser, decoder_noise_w: float
) -> PerUser:
    """R_k when the decoder gets the share ζ of the power."""
    return capacity(splits * useful_w / (splits * interference_noise_w + decoder_noise_w))


class PowerSplitting(Receiver):
    """The paper's receiver: ζ is the share of the power that is decoded."""

    switches_time = False

    def rates(self, useful_w: PerUser, interference_noise_w: PerUser, splits: PerUser | float) -> PerUser:
        return split_rate(splits, useful_w, interference_noise_w, self.decoder_noise_w)

    def harvested_w(self, received_w: PerUser, splits: PerUser | float) -> PerUser:
        return self.harvester.output_w((1.0 - splits) * received_w)

    def needed_useful_w(self, rates: PerUser, received_w: PerUser, splits: PerUser) -> PerUser:
        return (1 - 2**-rates) * (received_w + self.decoder_noise_w / (splits + TINY))


class TimeSwitching(Receiver):
    """ζ is the share of the time spent decoding."""

    switches_time = True

    def rates(self, useful_w: PerUser, interference_noise_w: PerUser, splits: PerUser | float) -> PerUser:
        return splits * capacity(useful_w / (interference_noise_w + self.decoder_noise_w))

    def harvested_w(self, received_w: PerUser, splits: PerUser | float) -> PerUser:
        return (1.0 - splits) * self.harvester.output_w(received_w)

    def needed_useful_w(self, rates: PerUser, received_w: PerUser, splits: PerUser) -> PerUser:
        return (1 - 2 ** (-rates / (splits + TINY))) * (received_w + self.decoder_noise_w)


RECEIVERS: dict[str, type[Receiver]] = {"power-splitting": PowerSplitting, "time-switching": TimeSwitching}


def receiver_of(scenario: ScenarioFields, harvester: Harvester) -> Receiver:
    """The scenario's receiver, feeding `harvester`."""
    if scenario.receiver not in RECEIVERS:
        raise FieldError(unknown("receiver", scenario.receiver, RECEIVERS), "receiver")
    return RECEIVERS[scenario.receiver](scenario, harvester)
