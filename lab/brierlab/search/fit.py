"""The reference fit: the best estimate of each opt snapshot's true chance, from everything known.

Realised profit is too noisy to tune on, so genomes are ranked by their expected net under this fit.
It is a logistic model with the price as an offset and one set of weights for each group of
categories, averaged over which weights are zero. Groups are pooled partly: they learn from each
other how often a forecaster matters and how much, but in any of them the price may be right.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from brierlab.core.arrays import Array
from brierlab.replay.frame import Frame
from brierlab.replay.kernel import PRICE_FEATURES
from brierlab.search import priors
from brierlab.search.shapes import BIAS, FORECASTERS, ON_PRICE, fit_shapes, signals
from brierlab.stats.intervals import event_weights
from brierlab_strategy.genome import Rung

SWEEPS, WARM_UP = 260, 30
# A fit that is far short of the evidence needed by this sweep is given up, as most null fits are.
EARLY_CHECK = 55
# The log-likelihood that the fit must gain on the price, over all groups. With less, as on a small
# pack, its weights would only be the prior's hopes, and the price is taken as right.
LEAST_EVIDENCE = 3.0


@dataclass(frozen=True)
class Fit:
    """``weights`` is by group and feature; ``shift`` and ``probability`` are by snapshot."""

    rungs: tuple[Rung, ...]
    weights: Array
    shift: Array
    probability: Array


def fit_reference(frame: Frame, group: Array, groups: int, seed: int) -> Fit:
    weight = event_weights(frame.event)
    rungs = fit_shapes(frame, group, weight)
    features, offset = signals(frame, rungs), logit(np.clip(frame.price, 1e-4, 1 - 1e-4))
    members = [np.flatnonzero(group == own) for own in range(groups)]
    quadratics = [
        _laplace(features[at], offset[at], frame.payout[at], weight[at]) for at in members
    ]
    score, information = (np.array(part) for part in zip(*quadratics, strict=True))
    # The consensus joins as one more feature. Being a mix of the others, it needs no new pass.
    mixes = np.array([_with_consensus(own) for own in information])
    mixed = mixes.swapaxes(1, 2)
    posterior = _posterior_mean(
        (mixed @ score[..., None])[..., 0], mixed @ information @ mixes, np.random.default_rng(seed)
    )
    weights = (mixes @ posterior[..., None])[..., 0].round(6)
    shift = (features * weights[group]).sum(axis=1)
    return Fit(rungs, weights, shift, expit(offset + shift))


def _laplace(features: Array, offset: Array, outcome: Array, weight: Array) -> tuple[Array, Array]:
    """The log-likelihood as score·w − w·information·w/2, expanded around a ridge fit."""
    ridge, weights = np.eye(features.shape[1]) / 0.25**2, np.zeros(features.shape[1])
    for _ in range(12):
        chance = expit(offset + features @ weights)
        # The floor keeps a run of longshots that all lost from looking like no information.
        information = (features.T * (weight * np.maximum(chance * (1 - chance), 1e-3))) @ features
        score = features.T @ (weight * (outcome - chance)) + information @ weights
        step = np.linalg.solve(information + ridge, score) - weights
        weights = weights + step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    return score, information


def _with_consensus(information: Array) -> Array:
    """The identity, and a last column that mixes the forecasters into what they see in common.

    Their agreement shows who is noisy without spending any outcomes, which then have only to say
    whether the shared view is right: one weight in place of many. This is one-factor analysis.
    """
    mix = np.zeros(len(information))
    events = information[BIAS, BIAS]  # weighted by their variance
    if len(information) - PRICE_FEATURES >= 2 and events > 0:
        # What the price alone predicts of a gap is not agreement.
        of_price, with_gaps = information[ON_PRICE][:, ON_PRICE], information[ON_PRICE, FORECASTERS]
        habits = np.linalg.solve(of_price + 1e-9 * np.eye(len(ON_PRICE)), with_gaps)
        moments = (information[FORECASTERS, FORECASTERS] - with_gaps.T @ habits) / events
        moments += 1e-4 * np.eye(len(moments))
        variance = moments.diagonal()
        loading = np.full(len(moments), np.sqrt(variance.min() / 2))
        noise = variance - loading**2
        for _ in range(40):
            scores = np.linalg.solve(np.outer(loading, loading) + np.diag(noise), loading)
            shared = moments @ scores
            loading = np.maximum(shared / (1.0 - scores @ loading + scores @ shared), 0.0)
            noise = np.maximum(variance - loading * shared, 0.1 * variance)
        # In log-odds as the runner-up sees them, since one forecaster alone is no consensus.
        mix[FORECASTERS] = scores * np.sort(loading)[-2]
    return np.column_stack([np.eye(len(mix)), mix])


def _posterior_mean(score: Array, information: Array, rng: np.random.Generator) -> Array:
    """Gibbs sampling of a spike-and-slab prior, with every group updated at once."""
    groups, width = score.shape
    slabs, chances = zip(*priors.of_features(forecasters=width - PRICE_FEATURES - 1), strict=True)
    hyper_priors = [
        priors.share_prior(chance)[:, None] + slab.log_prior
        for chance, slab in zip(chances, slabs, strict=True)
    ]
    shares = priors.SHARES[:, None, None]
    weights, total = np.zeros((groups, width)), np.zeros((groups, width))
    mean, variance = np.zeros(width), np.ones(width)
    included, beatable = np.zeros((groups, width), bool), np.ones(groups, bool)
    for sweep in range(SWEEPS):
        uniforms, normals = rng.random((width, groups)), rng.standard_normal((width, groups))
        for j in range(width):
            # One feature: its share and slab with its weights summed out, then the weights.
            curvature = information[:, j, j] * beatable
            explained = (information[:, j] * weights).sum(axis=1) * beatable
            pull = score[:, j] * beatable - (explained - curvature * weights[:, j])
            factor = priors.log_bayes_factor(pull[:, None], curvature[:, None], slabs[j])
            present = np.log(shares) + factor
            either = np.logaddexp(np.log1p(-shares), present)
            log_posterior = hyper_priors[j] + either.sum(axis=1)
            drawn = np.argmax(log_posterior + rng.gumbel(size=log_posterior.shape))
            share, slab = divmod(int(drawn), log_posterior.shape[1])
            mean[j], variance[j] = slabs[j].mean[slab], slabs[j].variance[slab]
            included[:, j] = uniforms[j] < np.exp(present[share, :, slab] - either[share, :, slab])
            precision = curvature + 1.0 / variance[j]
            draw = (pull + mean[j] / variance[j]) / precision + normals[j] / np.sqrt(precision)
            weights[:, j] = draw * included[:, j]

        # One group: whether the price is right, with its weights summed out, then the weights.
        both = included[:, :, None] & included[:, None, :]
        precision = information * both + np.diag(1.0 / variance)
        root = np.linalg.cholesky(precision)
        pull = (score + mean / variance) * included
        centre = np.linalg.solve(precision, pull[..., None])[..., 0]
        log_factor = 0.5 * (pull * centre - included * mean**2 / variance).sum(axis=1)
        log_factor -= np.log(np.diagonal(root, axis1=1, axis2=2) * np.sqrt(variance)).sum(axis=1)
        chance = expit(log_factor - logit(priors.PRICE_IS_RIGHT))
        beatable = rng.random(groups) < chance
        noise = np.linalg.solve(root.swapaxes(1, 2), rng.standard_normal((groups, width, 1)))
        weights = (centre + noise[..., 0]) * included
        if sweep >= WARM_UP:
            total += chance[:, None] * centre
        if sweep + 1 == EARLY_CHECK:
            so_far = total / (EARLY_CHECK - WARM_UP)
            if _evidence(score, information, so_far) < LEAST_EVIDENCE / 2:
                return np.zeros_like(total)
    weights = total / (SWEEPS - WARM_UP)
    return weights if _evidence(score, information, weights) >= LEAST_EVIDENCE else 0.0 * total


def _evidence(score: Array, information: Array, weights: Array) -> float:
    """The log-likelihood that these weights gain on the price."""
    return float((weights * (score - (information @ weights[..., None])[..., 0] / 2)).sum())
