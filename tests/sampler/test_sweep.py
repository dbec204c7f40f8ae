"""A sweep on three classes leaves the posterior invariant: by Geweke's test, and beside NUTS."""

from dataclasses import replace

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from scipy import special

from pbayes import sampler
from pbayes.exact.chains import sample_chain
from pbayes.sampler import prior, terms
from pbayes.sampler.state import neutral_state
from pbayes.sampler.sweep import sweep

N_CLASSES, N_PATCHES, N_ROWS = 3, 2, 9
# A column of three values, and one with a threshold, whose upper side leaves out a gap.
VALUE, NUMBER = np.arange(N_ROWS) % 3, np.array([0, 0, 0, 0, 1, 1, 1, 1, np.nan])
ALL = np.ones(N_ROWS, bool)
VOCABULARY = sampler.Vocabulary(
    sets=np.array([ALL, ~ALL, VALUE == 0, VALUE == 1, VALUE == 2, NUMBER < 1, NUMBER < 2]),
    outer=np.array([0, 2, 3, 4, 5, 6]),
    inner=np.array([1, 1, 1, 1, 1, 5]),
    column=np.array([0, 0, 0, 0, 1, 1]),
    share=np.array([0, 0.5, 0.3, 0.2, 0.5, 0.5]),
)
MEETS = np.array([ALL, VALUE == 0, VALUE == 1, VALUE == 2, NUMBER < 1, NUMBER >= 1])
START = np.random.default_rng(0).normal(size=(N_ROWS, N_CLASSES))


def stacked(state, count):
    return jax.tree.map(lambda leaf: np.repeat(leaf[None], count, axis=0), state)


def padded(values, like):
    result = np.zeros_like(like)
    result[..., : values.shape[-1]] = values
    return result


def scores_of(conjunctions, theta, intercept):
    masks = MEETS[conjunctions].all(axis=-2)
    return (theta[..., None] * masks).sum(axis=-2) + intercept[..., None]


def draw_from_prior(rng, problem, count):
    shares = rng.dirichlet([1, 1], count)
    chance = (1 - prior.EMPTY_RATE) * shares[:, VOCABULARY.column] * VOCABULARY.share
    chance[:, 0] = prior.EMPTY_RATE
    uniform = rng.uniform(size=(count, N_CLASSES, N_PATCHES, 3, 1))
    conjunctions = (uniform > chance.cumsum(axis=1)[:, None, None, None]).sum(axis=-1)
    scale = rng.lognormal(prior.LOG_SCALE_MEAN, prior.LOG_SCALE_SD, count)
    theta = rng.normal(0, scale[:, None, None], (count, N_CLASSES, N_PATCHES))
    intercept = rng.normal(0, prior.INTERCEPT_SCALE, (count, N_CLASSES))

    states = stacked(neutral_state(problem, N_PATCHES), count)
    patches = replace(
        states.lists,
        terms=conjunctions.astype(np.int32),
        theta=theta.astype(np.float32),
        intercept=intercept.astype(np.float32),
        score=padded(scores_of(conjunctions, theta, intercept), states.lists.score),
    )
    return replace(
        states, lists=patches, scale=scale.astype(np.float32), shares=padded(shares, states.shares)
    )


def log_proba(states):
    patches = states.lists
    scores = scores_of(patches.terms, patches.theta, patches.intercept)
    return special.log_softmax(scores + START.T, axis=1)


def draw_labels(rng, states):
    noisy = log_proba(states)
    noisy += rng.gumbel(size=noisy.shape)
    return noisy == noisy.max(axis=1, keepdims=True)


def statistics(states, is_class):
    patches = states.lists
    uses = (patches.terms[..., None] == np.arange(len(MEETS))).sum(axis=(1, 2, 3))
    return {
        **{f"uses of term {term}": count for term, count in enumerate(uses.T)},
        "log scale": np.log(states.scale),
        "log² scale": np.log(states.scale) ** 2,
        "θ² / scale²": (patches.theta**2).mean(axis=(1, 2)) / states.scale**2,
        "intercept²": (patches.intercept**2).mean(axis=1),
        "share": states.shares[:, 0],
        "share²": states.shares[:, 0] ** 2,
        "share · uses": states.shares[:, 0] * uses[:, 1:4].sum(axis=1),
        "log likelihood": (log_proba(states) * is_class).sum(axis=(1, 2)),
    }


def test_alternating_with_fresh_labels_keeps_the_prior():
    """Geweke's test: an error in any move makes the parameters drift from the prior."""
    rng, count = np.random.default_rng(1), 2000
    problem = sampler.make_problem(VOCABULARY, VALUE, N_CLASSES, np.ones(N_ROWS), START)

    @jax.jit
    @jax.vmap
    def step(state, is_class, seed):
        return sweep(replace(problem, is_class=is_class), state, jax.random.key(seed), False)

    first = states = draw_from_prior(rng, problem, count)
    for _ in range(15):
        is_class = draw_labels(rng, states)
        labels = padded(is_class, states.lists.score).astype(bool)
        states = jax.device_get(step(states, labels, rng.integers(2**31, size=count)))

    # A sampler that stood still would pass too.
    assert np.mean(states.lists.terms != first.lists.terms) > 0.6
    assert np.corrcoef(states.lists.theta.ravel(), first.lists.theta.ravel())[0, 1] < 0.5
    reference = draw_from_prior(rng, problem, 10 * count)
    expected = statistics(reference, draw_labels(rng, reference))
    for name, found in statistics(states, is_class).items():
        error = np.sqrt(found.var() / count + expected[name].var() / (10 * count))
        assert abs(found.mean() - expected[name].mean()) < 4 * error, name


def test_with_the_conditions_fixed_it_agrees_with_nuts(monkeypatch):
    conjunctions = np.array(
        [[[1, 0, 0], [1, 4, 0]], [[2, 0, 0], [5, 0, 0]], [[3, 5, 0], [4, 0, 0]]]
    )
    masks = MEETS[conjunctions].all(axis=-2)
    labels, weight = np.array([0, 1, 2, 0, 1, 2, 1, 1, 0]), np.arange(2.0, 11)

    def model():
        scale = numpyro.sample("scale", dist.LogNormal(prior.LOG_SCALE_MEAN, prior.LOG_SCALE_SD))
        theta = numpyro.sample("theta", dist.Normal(0, scale).expand(masks.shape[:2]))
        intercept = numpyro.sample("intercept", dist.Normal(0, prior.INTERCEPT_SCALE).expand([3]))
        logits = START + (theta[..., None] * masks).sum(axis=1).T + intercept
        numpyro.factor("labels", weight @ dist.Categorical(logits=logits).log_prob(labels))

    nuts, _ = jax.jit(lambda key: sample_chain(model, key, 500, 8000))(jax.random.key(0))

    monkeypatch.setattr(terms, "redraw_terms", lambda problem, regression, patches, *_: patches)
    problem = sampler.make_problem(VOCABULARY, labels, N_CLASSES, weight, START)
    state = neutral_state(problem, N_PATCHES)
    state = replace(state, lists=replace(state.lists, terms=conjunctions.astype(np.int32)))

    def step(state, index):
        state = sweep(problem, state, jax.random.key(index), index < 500)
        patches = state.lists
        return state, {"scale": state.scale, "theta": patches.theta, "intercept": patches.intercept}

    _, own = jax.lax.scan(step, state, np.arange(20_500))

    def summary(draws):
        """The first two moments of log(scale), of θ and of the intercepts' differences."""
        parts = (np.log(draws["scale"]), draws["theta"], np.diff(draws["intercept"]))
        values = np.column_stack([np.reshape(part, (len(part), -1)) for part in parts])[500:]
        values = np.hstack([values, values**2]).astype(float)
        size = effective_sample_size(values[None])
        assert size.min() > 200
        return values.mean(axis=0), values.var(axis=0) / size

    (mean, variance), (expected, its_variance) = summary(own), summary(nuts)
    assert np.all(np.abs(mean - expected) < 4 * np.sqrt(variance + its_variance))
