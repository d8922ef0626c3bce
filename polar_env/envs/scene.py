"""What an env hands to the renderer."""

from typing import NamedTuple

from polar_env.arrays import Actions, Channels, PerUser, Real
from polar_env.model.score import Score

SLOTS_SHOWN = 128
"""A frame shows the batteries and queues of this many slots, and no more are kept."""


class History(NamedTuple):
    """An episode's latest slots. Each array is [slots, K], taken after the slot."""

    first_slot: int
    battery: PerUser
    queue: PerUser
    outage: PerUser
    dropped: PerUser


class Scene(NamedTuple):
    """What a frame shows of one episode."""

    channels: Channels
    positions_m: Real | None
    action: Actions | None
    slot: Score | None = None
    history: History | None = None
