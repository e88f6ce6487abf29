import numpy as np
from edm.gpedm.state_space.cases import all_lags, known_transition, observations, prior_of
from numpy.testing import assert_allclose

from hiergp.edm.gpedm.state_space.filtering import run_filter
from hiergp.edm.gpedm.state_space.parameters import WEIGHTS
from hiergp.edm.gpedm.state_space.smoothing import smooth
from hiergp.edm.gpedm.state_space.transitions import System


def test_a_linear_system_gives_the_dense_normal_posterior():
    rng, inputs, steps = np.random.default_rng(0), all_lags(2, 2, half_width=50), 12
    values = rng.normal(size=(steps, 2))
    values[4], values[7, 0] = np.nan, np.nan
    data, slopes = observations(values, 4), rng.normal(0, 0.3, (2, 4))
    transitions = []
    for s in range(2):
        prior = prior_of(inputs, data, s)[1]
        transitions.append(known_transition(prior, np.array([-0.5, 0.3, 0, 0, *slopes[s]])))
        slopes[s, 2 * s] += prior.persistence
    system = System.of(inputs, transitions)
    process, error = system.noise[0, 0]

    mixing = np.eye(2 * steps)
    mixing[[2, 3], [0, 1]] = -0.4
    for t in range(2, steps):
        mixing[2 * t : 2 * t + 2, 2 * (t - inputs.lag) + inputs.source] = -slopes
    noise = np.repeat([1, 1 - 0.4**2, *[process] * (steps - 2)], 2)
    seen = ~np.isnan(values.ravel())
    covariance = np.linalg.inv(mixing.T / noise @ mixing + np.diag(seen / error))
    mean = covariance @ np.nan_to_num(values.ravel()) / error

    smoothed = smooth(system, data)
    assert_allclose(smoothed.mean.ravel(), mean, atol=1e-8)
    assert_allclose(smoothed.variance.ravel(), covariance.diagonal())
    assert_allclose(
        run_filter(system, data).updated[:, -1], [mean[-2:], covariance.diagonal()[-2:]]
    )
    theta = np.repeat(system.mean[:, None], 2 * steps, axis=1)
    drawn = (
        smoothed.draw(theta, np.eye(2 * steps).reshape(-1, steps, 2), np.arange(steps))
        - smoothed.mean
    )
    assert_allclose(
        drawn.reshape(2 * steps, -1).T @ drawn.reshape(2 * steps, -1), covariance, atol=1e-8
    )

    # Other parameters shift the states as they do the mean, and the last steps need no others.
    theta, normals = theta[:, :3].copy(), rng.normal(size=(3, steps, 2))
    theta[0, :, 0, WEIGHTS] += 0.5
    shift = np.zeros((steps, 2))
    shift[2:, 0] = 0.5 / process
    every = smoothed.draw(theta, normals, np.arange(steps))
    moved = every - smoothed.draw(np.repeat(system.mean[:, None], 3, 1), normals, np.arange(steps))
    assert_allclose(moved[0].ravel(), covariance @ mixing.T @ shift.ravel(), atol=1e-8)
    assert_allclose(smoothed.draw(theta, normals[:, -2:], np.arange(steps)[-2:]), every[:, -2:])


def test_a_chaotic_map_agrees_with_a_particle_smoother():
    """The Ricker map with r = 3, on states that are logarithms divided by 0.8."""
    rng, steps, process, error = np.random.default_rng(2), 40, 0.12, 0.25

    def step(u):
        return u + 3 * (1 - np.exp(0.8 * u)) / 0.8

    states = [0.3]
    for _ in range(steps - 1):
        states.append(rng.normal(step(states[-1]), process))
    values = rng.normal(states, error)
    values[[10, 25]] = np.nan

    paths = rng.normal(size=(1, 20_000))
    smoothed_paths = []
    for t, value in enumerate(values):
        if t:
            paths = np.vstack([paths[-5:], rng.normal(step(paths[-1]), process)])
        weights = np.exp(-(np.nan_to_num(paths[-1] - value) ** 2) / (2 * error**2))
        paths = paths[:, rng.choice(len(weights), len(weights), p=weights / weights.sum())]
        smoothed_paths += [paths[0]] * (len(paths) == 6)
    mean, sd = np.mean(smoothed_paths, axis=1), np.std(smoothed_paths, axis=1)

    inputs, data = all_lags(1, 1, half_width=8), observations(values[:, None], 1)
    prior = prior_of(inputs, data, cosines=1, raw=True)[1]
    _, _, rate, top, gain, offset, *_ = inputs.box[0]
    weight = -3 / 0.8 * np.exp(rate * top) / gain
    theta = np.zeros(prior.size)
    theta[:2] = np.log(np.hypot(process, error)), 2 * np.log(error / process)
    theta[WEIGHTS : WEIGHTS + 3] = 3 / 0.8 + weight * offset, weight, 1 - prior.persistence
    found = smooth(System.of(inputs, [known_transition(prior, theta)]), data)
    assert np.sqrt(np.mean(((found.mean[: len(mean), 0] - mean) / sd) ** 2)) < 0.3
    assert_allclose(np.median(np.sqrt(found.variance[: len(mean), 0]) / sd), 1, atol=0.1)
