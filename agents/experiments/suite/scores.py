"""Rewards as scores: on each task, in total, and as an interquartile mean over training runs."""

from collections.abc import Sequence

import numpy as np

from polar_env.arrays import Array
from polar_env.evaluation.statistics import Interval, mean_of

RESAMPLES = 10_000


def episode_scores(rewards: Array, simple: Array, classical: Array) -> Array:
    """Values [runs, episodes] whose mean is each run's score, and whose spread is that of the score.

    A score is a ratio of two paired differences, so these are its first-order expansion about the means: the delta
    method. An anchor's values are all 0 or all 1.

    >>> episode_scores(np.array([[2.0, 8.0]]), simple=np.array([1.0, 5.0]), classical=np.array([3.0, 11.0]))
    array([[0.5, 0.5]])
    """
    lead, span = rewards - simple, classical - simple
    score = lead.mean() / span.mean()
    return score + (lead - score * span) / span.mean()


def total_of(tasks: Sequence[Array]) -> Interval:
    """The mean over tasks, from each one's `episode_scores`.

    Tasks share random numbers between their episodes of one index, and may share a training run's weights. So errors
    are added up over the tasks, for each index and each run, before their spread is taken.
    """
    longest = max(values.shape[1] for values in tasks)
    summed = np.zeros((len(tasks[0]), longest))
    for values in tasks:
        by_run, episodes = values.mean(1, keepdims=True), values.shape[1]
        summed += by_run
        summed[:, :episodes] += (values - by_run) * longest / episodes
    return mean_of(summed / len(tasks))


def interquartile_mean(scores: Array) -> Interval:
    """Of scores [tasks, runs], with the percentile interval of a bootstrap that resamples the runs within each task.

    >>> interquartile_mean(np.array([[-50.0, 0.25], [0.75, 1.0]])).mean
    0.5
    """
    from scipy.stats import trim_mean

    picks = np.random.default_rng(0).integers(scores.shape[1], size=(RESAMPLES, *scores.shape))
    resampled = np.take_along_axis(scores[None], picks, 2).reshape(RESAMPLES, -1)
    low, high = np.quantile(trim_mean(resampled, 0.25, axis=1), [0.025, 0.975])
    return Interval(float(trim_mean(scores.ravel(), 0.25)), float(low), float(high))
