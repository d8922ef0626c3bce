"""Polarizations as angles [..., 2, N + K]: 2α and ψ of each antenna, then of each user. Nothing here is learned."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from agents.polar_gnn.layers import constants, for_tensors, phasor
from polar_env import Scenario
from polar_env.closed_forms.phases import design_phases
from polar_env.model.components import components_of
from polar_env.model.polarization import rounded

CANDIDATES, ALIGNMENT_ROUNDS = 4, 2
_PAULI = np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])


def port_weights(angles: Tensor) -> Tensor:
    """[cos α, sin α·exp(jψ)], along the axis of the two angles."""
    tilts, phases = angles[..., 0, :] / 2, angles[..., 1, :]
    return torch.stack([tilts.cos() + 0j, tilts.sin() * phasor(phases)], -2)


class Polarizations(nn.Module):
    """What the antennas of a plain scenario can do, and good angles to start from."""

    home: Tensor
    """Each end's own angles."""
    free: Tensor
    """1 for an angle that the action sets."""
    mueller: Tensor

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        parts, self.counts = components_of(scenario), [scenario.num_antennas, scenario.num_users]
        self.scenario, self.ends = scenario, (parts.bs_polarization, parts.user_polarization)
        self.turns, self.tilts = parts.turns, any(end.tilts for end in self.ends)
        home, free = zip(*(((2 * end.tilt, end.phase), (end.tilts, end.turns)) for end in self.ends), strict=True)
        constants(
            self,
            home=np.repeat(home, self.counts, 0).T,
            free=np.repeat(free, self.counts, 0).T,
            mueller=np.einsum("aik,bjl->baijkl", _PAULI, _PAULI).reshape(16, 16) / 4,
        )

    def amplitudes(self, angles: Tensor) -> Tensor:
        """[n, 4, K, N]: the size of the weight on each entry of G."""
        e, q = torch.stack([(angles[:, 0] / 2).cos(), (angles[:, 0] / 2).sin()], 1).split(self.counts, -1)
        return (e[:, :, None, None, :] * q[:, None, :, :, None]).flatten(1, 2)

    def weights(self, angles: Tensor) -> Tensor:
        """[n, K, 4, N]: the weight on each entry of G."""
        e, q = port_weights(angles).split(self.counts, -1)
        return (e[:, None, :, None] * q.mT[:, :, None, :, None]).flatten(2, 3)

    def at_both_ends(self, antennas: Tensor, users: Tensor) -> Tensor:
        """[n, 1, N + K] from two numbers [n, K] of each user. All antennas take the mean of the first."""
        return torch.cat([antennas.mean(1, keepdim=True).expand(-1, self.counts[0]), users], 1)[:, None]

    def applied(self, angles: Tensor) -> Tensor:
        """The angles after coarse phase shifters. The gradient passes straight through."""
        parts = zip(self.ends, angles[:, 1].split(self.counts, 1), strict=True)
        phases = torch.cat([for_tensors(rounded)(part, end.bits) if end.turns else part for end, part in parts], 1)
        return torch.stack([angles[:, 0], phases], 1)

    def as_phases(self, angles: Tensor) -> Tensor:
        """A design's phases [n, N + K, 2]."""
        return for_tensors(design_phases)(self.scenario, angles[:, 1], angles[:, 0] / 2)

    @torch.no_grad()
    def aligned(self, channels: Tensor, weights: Tensor, starts: int) -> Tensor:
        """The best few local maxima [n, starts, 2, N + K] of Σ w_k log ‖h_k‖², for weights [n, K].

        A gain is bilinear in the two ends' Stokes vectors, through the channel's Mueller matrix. So each end in turn
        takes its best polarization, from starts at which all antennas share a phase.
        """
        (n, _, users, antennas), count = channels.shape, starts if starts > 1 else CANDIDATES
        if not self.turns:
            return self.home.expand(n, 1, -1, -1)
        products = (channels[:, :, None] * channels.conj()[:, None]).view(n, 16, -1)
        mueller = (self.mueller.expand(n, -1, -1) @ products).real.unflatten(1, (4, 4)).unflatten(3, (users, antennas))
        mueller = mueller.transpose(2, 3).reshape(n, 4 * users, 4 * antennas)
        turns = torch.arange(count, device=channels.device)[:, None, None] * self.free.new_tensor([[0], [1]])
        offsets = self.free * turns * (2 * math.pi / count)
        polar, phases = (self.home + offsets + self.free * self.free.new_tensor([[0], [math.pi / 2]])).unbind(1)
        stokes = torch.stack([1 + 0 * polar, polar.cos(), polar.sin() * phases.cos(), polar.sin() * phases.sin()], 1)
        at_antennas, at_users = stokes.expand(n, -1, -1, -1).split(self.counts, 3)

        def best(end: int, present: Tensor, gradient: Tensor) -> Tensor:
            if not self.ends[end].turns:
                return present
            fixed = 1 if self.ends[end].tilts else 2
            direction = gradient[:, :, fixed:]
            return torch.cat([present[:, :, :fixed], direction / (direction.square().sum(2, True) + 1e-24).sqrt()], 2)

        for remaining in reversed(range(ALIGNMENT_ROUNDS + 1)):
            gradient = (at_antennas.flatten(2) @ mueller.mT).view_as(at_users)
            at_users = best(1, at_users, gradient)
            gains = (at_users * gradient).sum(2).clamp(min=1e-9)
            if remaining:
                gradient = (at_users * (weights[:, None] / gains)[:, :, None]).flatten(2) @ mueller
                at_antennas = best(0, at_antennas, gradient.view_as(at_antennas))
        order = (weights[:, None] * gains.log()).sum(-1).topk(starts).indices
        stokes = torch.cat([at_antennas, at_users], 3).take_along_dim(order[..., None, None], 1)
        angles = torch.stack([stokes[:, :, 1].clamp(-0.99, 0.99).acos(), stokes[:, :, 3].atan2(stokes[:, :, 2])], 2)
        # Where one end alone turns, every start finds the same maximum. The later ones are turned away from it.
        return self.home + self.free * (angles - self.home) + offsets[:starts] * (not all(e.turns for e in self.ends))
