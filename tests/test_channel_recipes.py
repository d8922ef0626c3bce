"""The manual's recipes for other simulators give the channels as they were made."""

import re
from unittest.mock import Mock, create_autospec

import numpy as np
import pytest
import scipy.io
from helpers import ROOT

from polar_env import ChannelFile, InputError, Scenario
from polar_env.data.tr38901 import Tr38901

SCENARIO = Scenario.load("indoor", antennas_x=3, antennas_z=2)


def recipe(file):
    """The code that saves this file, and the axes that open it."""
    page = (ROOT / "docs" / "channel-files.md").read_text()
    (code,) = [code for code in re.findall(r"```(?:python|matlab)\n(.*?)```", page, re.DOTALL) if file in code]
    return code, re.search(rf'--channels {file} --channels-axes "(.*?)"', page)[1]


def forward_paths(*lead):
    """Forward coefficients [*lead, N, i, j, paths]."""
    return 1e-4 * np.random.default_rng(0).normal(size=(*lead, 6, 2, 2, 3, 2)) @ [1, 1j]


def test_sionnas_own_output():
    """`Tr38901` asks Sionna's array which ports are V and which are H."""
    source = Tr38901(SCENARIO, "indoor-office")
    model, outputs = source.model, []
    source.model = Mock(wraps=model, side_effect=lambda *arguments: outputs.append(model(*arguments)) or outputs[0])
    expected = source.channels(np.random.default_rng(0).uniform(2, 8, (3, 4, 2)), np.zeros((3, 4)), 0)
    exec(recipe("sionna.npy")[0], {"np": np, "model": create_autospec(model.__call__, return_value=outputs[0])})
    for axes in (recipe("sionna.npy")[1], "draws,K,j,i*N,sum"):
        found = ChannelFile("sionna.npy", SCENARIO, axes=axes).read(slice(None))
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
    with pytest.raises(InputError, match="--channels-axes"):
        ChannelFile("sionna.npy", SCENARIO)


@pytest.mark.parametrize("draws", [1, 5])
def test_quadrigas_layout(draws):
    """MATLAB's lines are repeated in NumPy, on `coeff` [receive port, transmit port, path, snapshot]."""
    paths, saved = forward_paths(draws, 4), np.empty((2, 12, 4, draws), complex)
    for d, k in np.ndindex(draws, 4):
        coeff = np.array([[paths[d, k, port // 2, port % 2, j, :, None] for port in range(12)] for j in range(2)])
        saved[:, :, k, d] = np.diag([1, -1]) @ coeff[:, :, :, 0].sum(2).conj()
    scipy.io.savemat("quadriga.mat", {"H": saved.squeeze()})
    found = ChannelFile("quadriga.mat", SCENARIO, axes=recipe("quadriga.mat")[1]).read(slice(None))
    np.testing.assert_allclose(found, paths.sum(-1).conj() * [1, -1], rtol=1e-5)


def test_deepmimos_layout():
    paths = forward_paths(14)
    users = {"VH"[i] + "VH"[j]: {"channel": paths[:, None, :, i, j]} for i, j in np.ndindex(2, 2)}
    code, axes = recipe("deepmimo.npy")
    exec(code, names := {"np": np, "dataset": [{"user": users}]})
    found = ChannelFile("deepmimo.npy", SCENARIO, axes=axes).read(slice(None))
    np.testing.assert_allclose(found, paths.sum(-1).conj()[names["dealt"].reshape(3, 4)], rtol=1e-5)
