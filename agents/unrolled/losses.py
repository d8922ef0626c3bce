"""What `unrolled-gnn` learns from. Neither part needs labels, and torch runs the very source that is compiled to act.

The initialisation ascends the reward by its gradient. The guide learns from what the compiled search then finds.
"""

import numpy as np
import torch
from torch import Tensor

from agents.optimiser.guide import (
    CHOICES,
    IGNORES_HARVEST,
    IGNORES_RATE,
    INHERITS,
    PROMISE,
    REGRET,
    Guide,
    advise,
    new_activations,
)
from agents.optimiser.initialisation import PhaseRule, initialise_phases
from agents.optimiser.lanes.notation import LANES, Arena, Table
from agents.optimiser.problem import Draw
from agents.optimiser.random_numbers import VARIANTS
from agents.optimiser.rounds import (
    BEFORE,
    INITIAL_PAID,
    INITIAL_VALUE,
    INITIALISED,
    MERIT,
    SIZE,
    Batch,
    Trace,
    nodes_of,
)
from agents.optimiser.scaling import Scaling
from agents.optimiser.starts import first_design, first_phases, follow_choices, promise_unit
from agents.optimiser.tables import FULL_SERVICE
from agents.optimiser.workspace import new_workspace
from polar_env.arrays import Real

GRADIENT_CAP = 1.5
"""Of a draw's gradient, in multiples of the median, so that a few draws near a cliff cannot drown the rest."""
GAIN_UNIT, MOST_GAIN = 2e-3, 0.05
"""As shares of the reward's size."""
ENTROPY_WEIGHT, OWN_WEIGHT = 5e-4, 0.3


def _in_lanes(array: Real, device: torch.device) -> Table:
    """An array [draws, ...] with one draw in each lane."""
    return Table(torch.tensor(array.reshape(*array.shape[:2], -1), device=device).moveaxis(0, 2))


def _with_capped_gradients(phase_rule: PhaseRule, lanes: int) -> PhaseRule:
    """A copy of the weights for each lane, through which no lane's gradient is much larger than the others'."""
    copies = torch.cat([part.flatten() for part in phase_rule])[:, None].expand(-1, lanes)

    def cap(gradient: Tensor) -> Tensor:
        gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
        sizes = gradient.norm(dim=0)
        return gradient * (GRADIENT_CAP * sizes[sizes > 0].median().nan_to_num() / (sizes + 1e-300)).clamp(max=1)

    if copies.requires_grad:
        copies.register_hook(cap)
    read, write, loading, rates = copies.split([part.numel() for part in phase_rule])
    return PhaseRule(
        read.view(*phase_rule.read.shape, -1),
        write.view(*phase_rule.write.shape, -1),
        loading.view(1, 1, -1),
        rates.view(len(phase_rule.rates), -1, 1, lanes),
    )


def initial_rewards(
    scaling: Scaling, batch: Batch, phase_rule: PhaseRule, offsets: Real, uncertain: bool
) -> tuple[Tensor, Tensor]:
    """The objective and the penalties [draws] after initialising a plain start from these offsets [draws, K]."""
    device, draws = phase_rule.write.device, len(batch.ports)
    # A user's own objective has no gradient here, so its initialisation learns on the weighted sum-rate.
    setting, levels_and_prices = (
        scaling.setting._replace(uncertain=uncertain),
        (batch.levels, batch.prices, batch.hinges),
    )
    arrays = (
        *batch.ports.swapaxes(0, 1),
        batch.errors,
        batch.weights,
        batch.needed_inputs,
        batch.useful_inputs,
        batch.yields[None],
    )
    others = batch.curve[None], batch.exchange, batch.interrupted[None]
    draw = Draw(*(_in_lanes(each, device) for each in (*arrays, *levels_and_prices, *others)))
    nodes = nodes_of(torch.tensor(scaling.nodes, device=device))
    arena = Arena(draws, phase_rule.write)
    work = new_workspace(arena, setting.users, setting.antennas, phase_rule.write.shape[1], 0)
    work.initial.service.data[:] = FULL_SERVICE
    follow_choices(setting, draw, work, arena.table(CHOICES, setting.users, "float64"))
    plain, both = arena.table(VARIANTS, 1, "float64"), _in_lanes(np.stack([offsets, offsets], 1), device)
    first_phases(setting, nodes, draw, work, both, plain, work.turns[0])
    capped = _with_capped_gradients(phase_rule, draws)
    initialise_phases(
        setting, nodes, work.turns, draw, work.point, work.channel, work.beams, work.users, work.initial, capped
    )
    value, paid = first_design(setting, draw, work)
    return value.flatten(), paid.flatten()


def initialisation_gain(phase_rule: PhaseRule, rewards: Tensor) -> Tensor:
    """A number whose gradient is that of the mean reward at unit length, so that every scenario counts the same."""
    learned = [part for part in phase_rule if part.requires_grad]
    gradients = torch.autograd.grad(rewards.mean(), learned, materialize_grads=True)
    length = torch.cat([gradient.flatten() for gradient in gradients]).norm() + 1e-30
    slopes = [(part * gradient).sum() for part, gradient in zip(learned, gradients, strict=True)]
    return torch.stack(slopes).sum() / length


def advice_on(weights: Guide, trace: Trace, moment: int) -> Tensor:
    """The guide's advice [ADVICE, K, draws, rounds, lanes] on what it saw at one moment of each round."""
    draws, rounds, _, _, users, _ = trace.features.shape
    features, overlaps = (
        Table(weights.direct.new_tensor(seen[:, :, moment]).permute(2, 3, 0, 1, 4).flatten(2))
        for seen in (trace.features, trace.overlaps)
    )
    activations = new_activations(Arena(draws * rounds * LANES, weights.direct), users, len(weights.read))
    advise(weights, activations, features, overlaps, users)
    return activations.advice.data.view(-1, users, draws, rounds, LANES)


def _weight(gain: Tensor) -> Tensor:
    """Large gains count for more, but less than in proportion, since they are rare and noisy."""
    return (1 + gain.clamp(0, 1) / GAIN_UNIT).sqrt() - 1


def guide_loss(weights: Guide, trace: Trace, ranks: bool) -> Tensor:
    """For a trace in which every round ran. `ranks` says whether its lanes chose among several initialised starts."""
    results = weights.direct.new_tensor(trace.results[..., 0, :]).movedim(2, 0)
    merits, size = results[MERIT].clamp(min=-1e9), results[SIZE, :, -1:, :1]
    best = merits.amax(2, keepdim=True).cummax(1).values
    earlier = torch.cat([torch.full_like(best[:, :1], -torch.inf), best[:, :-1]], 1)
    advice = advice_on(weights, trace, BEFORE)

    # Choices follow the gradient of the best result, to which a lane adds what it gains over all the others.
    others = torch.maximum(merits.topk(2, 2).values[..., 1:], earlier)
    added = _weight((merits - others) / size)
    # That credits few lanes, so in the first round each also answers for its distance from the others' mean.
    behind = _weight((best[:, -1:] - merits) / size) * earlier.isinf()
    advantage = added - added.mean((0, 2), keepdim=True) - OWN_WEIGHT * (behind - behind.mean(2, keepdim=True))
    chosen = weights.direct.new_tensor(trace.choices).permute(2, 3, 0, 1, 4)
    each, inherits = (torch.distributions.Bernoulli(logits=x) for x in (advice[:INHERITS], advice[INHERITS].mean(0)))
    likelihood = (
        each.log_prob(chosen[:INHERITS]).sum((0, 1)) + inherits.log_prob(chosen[INHERITS, 0]) * earlier.isfinite()
    )
    entropy = each.entropy().sum(0).mean() + inherits.entropy().mean()
    loss = -(advantage * likelihood).mean() - ENTROPY_WEIGHT * entropy

    # This has the gradient of a Poisson deviance, which makes exp(regret) the mean of the round's gain.
    gained = ((best - earlier) / size)[:, 1:].clamp(0, MOST_GAIN) / GAIN_UNIT
    regret = advice[REGRET].mean(0)[:, 1:] - np.log(GAIN_UNIT)
    expected = regret.detach().clamp(max=np.log(MOST_GAIN / GAIN_UNIT) + 1).exp()
    loss = loss + 0.1 * (regret * (expected - gained) / (0.1 + expected).sqrt()).mean()
    if ranks:
        value, paid = results[INITIAL_VALUE], results[INITIAL_PAID]
        predicted = value - paid + advice_on(weights, trace, INITIALISED)[PROMISE].mean(0) * promise_unit(value, paid)
        # Other starts were initialised under another reward.
        whole = (chosen[IGNORES_HARVEST] + chosen[IGNORES_RATE]).amax(0) == 0
        missed = (predicted - merits) / size * whole
        # Only the order within a draw counts.
        missed = (missed - missed.sum((1, 2), keepdim=True) / whole.sum((1, 2), keepdim=True).clamp(min=1)) * whole
        loss = loss + 0.1 * torch.log1p((missed / (5 * GAIN_UNIT)).square()).mean()
    return loss
