"""Channel files as people save them: each form gives the same draws, or a message that names the cause."""

import re
import shlex
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from polar_env import ChannelFile, InputError, Scenario, sample_channels

SCENARIO = Scenario.load("indoor", num_users=3, antennas_x=5, antennas_z=1)
DRAWS = sample_channels(SCENARIO, 7, 0)
KINDS = ["npz", "v5", "zipped v5", "v7.3", "h5"]


def save(kind, **variables):
    path = Path({"npz": "g.npz", "h5": "g.h5"}.get(kind, "g.mat"))
    if kind == "npz":
        np.savez(path, **variables)
    elif kind == "h5":
        with h5py.File(path, "w") as file:
            file.update(variables)
    elif kind == "v7.3":
        hdf5storage.savemat(str(path), variables, store_python_metadata=False, truncate_existing=True)
    else:
        scipy.io.savemat(path, variables, do_compression="zipped" in kind)
    return path


def assert_reads(path, expected=DRAWS, scenario=SCENARIO, **options):
    np.testing.assert_array_equal(ChannelFile(path, scenario, **options).read(slice(None)), expected)


def cells(arrays, shape):
    cell = np.empty(len(arrays), object)
    cell[:] = list(arrays)
    return cell.reshape(shape)


@pytest.mark.parametrize("kind", ["v5", "v7.3"])
def test_structs_cells_and_odd_neighbours(kind):
    odd = {"unused": np.zeros((0, 0)), "text": "lab", "flags": np.ones(3, bool), "mixed": cells(["a", 1.0], (1, 2))}
    odd |= {"sparse": scipy.sparse.eye_array(3).tocsc()} if kind == "v5" else {}
    records = np.empty((1, 7), [("H", object), ("snr", object)])
    records[0] = [(draw, np.float64(3)) for draw in DRAWS]
    for form in [
        DRAWS,
        {"H": DRAWS, **odd},
        {"deeper": {"H": np.moveaxis(DRAWS, 0, -1)}},
        cells(DRAWS, (7, 1)),
        cells(DRAWS.reshape(7, 3, 10, 2), (1, 7)),
        cells(DRAWS.reshape(21, 10, 2), (7, 3)),
        cells([cells(draw, (3, 1)) for draw in DRAWS], (7, 1)),
        cells([{"H": draw} for draw in DRAWS], (7, 1)),
        cells([DRAWS], (1, 1)),
        cells([DRAWS, "a note"], (1, 2)),
        records,
        {"re": DRAWS.real, "im": DRAWS.imag},
    ]:
        assert_reads(save(kind, data=form, settings=odd, **odd))
    assert_reads(save(kind, sets=cells([2 * DRAWS, DRAWS], (1, 2))), variable="sets{2}")
    with pytest.raises(InputError, match=r'--channels-variable "sets\{1\}"'):
        ChannelFile("g.mat", SCENARIO)
    with pytest.raises(InputError, match="elements of H differ in shape, or some are empty"):
        ChannelFile(save(kind, H=cells([*DRAWS, np.zeros((0, 0))], (8, 1))), SCENARIO)


@pytest.mark.parametrize("kind", KINDS)
def test_real_and_imaginary_parts_are_joined(kind):
    for real, imaginary in map(str.split, ["H_real H_imag", "Hre Him", "realG imagG", "Hr Hi", "I Q", "H H_imag"]):
        path = save(kind, **{imaginary: DRAWS.imag, real: DRAWS.real.astype(float)})
        for variable in (None, real, imaginary):
            assert_reads(path, variable=variable)
    for draws, positions in ((DRAWS, (0, 1, -1)), (np.moveaxis(DRAWS.reshape(7, 3, 10, 2), 0, -1), (0, -2, -1))):
        for position in positions:
            assert_reads(save(kind, H=np.stack([draws.real, draws.imag], position)))
    assert_reads(save(kind, H=np.stack([DRAWS.real, DRAWS.imag], 2)), axes="draws,K,part,N,i,j")


def test_a_v73_file_from_an_early_release():
    path = save("v7.3", H=DRAWS)
    path.write_bytes(path.read_bytes().replace(b"MATLAB 7.3", b"MATLAB 7.0", 1))
    assert_reads(path)


def test_no_message_leads_to_dropping_the_imaginary_part():
    with pytest.raises(InputError, match="join them") as caught:
        ChannelFile(save("npz", a=DRAWS.real, b=DRAWS.imag), SCENARIO)
    assert_reads("g.npz", variable=shlex.split(str(caught.value).split("--channels-variable")[1].split(";")[0])[0])
    with pytest.raises(InputError, match=r"--channels-variable H$"):
        ChannelFile(save("npz", magnitude=abs(DRAWS), H=DRAWS), SCENARIO)
    with pytest.raises(InputError, match="differ in shape"):
        ChannelFile(save("npz", H_real=DRAWS.real, H_imag=DRAWS.imag[:5]), SCENARIO, "H_real")
    with pytest.raises(InputError, match=r"2 ways.*part"):  # Two real draws, or the parts of one?
        ChannelFile(save("npz", H=np.stack([DRAWS[0].real, DRAWS[0].imag])), SCENARIO)


def test_hdf5_groups_compound_types_and_reversed_axes():
    assert_reads(save("h5", **{"run/1/H": DRAWS, "run/1/note": "lab", "empty": np.zeros(0)}), variable="/run/1/H")
    assert_reads(save("h5", H=np.rec.fromarrays([DRAWS.real, DRAWS.imag], names="re,im")))
    assert_reads(save("h5", re=DRAWS.real.T, im=DRAWS.imag.T))  # As MATLAB's h5write leaves them.
    path = save("h5", H=DRAWS).rename("other.h5")
    with h5py.File("g.h5", "w") as file:
        file["elsewhere"], file["nowhere"], file["itself"] = h5py.ExternalLink(path, "H"), h5py.SoftLink("/x"), file
    with pytest.raises(InputError, match="holds no numbers"):
        ChannelFile("g.h5", SCENARIO)


@pytest.mark.parametrize(("users", "antennas", "count"), [(1, 5, 7), (3, 1, 7), (1, 1, 7), (1, 5, 1), (1, 1, 1)])
def test_squeezed_axes(users, antennas, count):
    scenario = SCENARIO.replace(num_users=users, antennas_x=antennas)
    draws = sample_channels(scenario, count, 0)
    for array in (draws, draws.reshape(count, users, -1, 2), np.moveaxis(draws, 0, -1)):
        for kind in ("npz", "v5"):
            assert_reads(save(kind, H=array.squeeze(), snr=3.0), draws, scenario)
    assert_reads(save("npz", H=draws[:, None]), draws, scenario)


def test_draws_of_one_user_are_not_taken_for_the_users_of_one_draw():
    for array, scenario in ((DRAWS[:3, :1], SCENARIO), (DRAWS[:1], SCENARIO.replace(num_users=1))):
        with pytest.raises(InputError, match="but K ="):
            ChannelFile(save("npz", H=array), scenario)


def readings_offered(path, scenario):
    """The draws of the file's only reading, or of each one that its message offers."""
    try:
        offered = [ChannelFile(path, scenario).axes]
    except InputError as error:
        offered = re.findall(r"\] as ([\w,]+)", str(error))
        assert len(offered) > 1 and "--channels-axes" in str(error), error
    return (ChannelFile(path, scenario, axes=axes).read(slice(None)) for axes in offered)


def usual_forms(draws):
    """[draws, K, N, 2, 2], or that with slots second, in each layout that the manual lists."""
    for stacked in (draws, draws.reshape(*draws.shape[:-3], -1, 2)):
        last = np.moveaxis(stacked, 0, -1)
        last = np.moveaxis(last, 0, -2) if draws.ndim == 6 else last
        forms = [(stacked, (0, 1, -1)), (last, (0, -2, -1))] + [(stacked[0], (0, -1))] * (len(draws) == 1)
        for array, places in forms:
            for whole in (array, *(np.stack([array.real, array.imag], place) for place in places)):
                yield from [whole, whole.squeeze()][: 1 + (1 in whole.shape)]


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("users", [1, 2, 4])
@pytest.mark.parametrize("antennas", [1, 2])
def test_where_lengths_coincide_no_layout_is_misread(users, antennas, slots, monkeypatch):
    scenario = SCENARIO.replace(num_users=users, antennas_x=antennas)
    timed = scenario.replace(slots=slots)
    for count in (1, 2, 4):
        draws = sample_channels(scenario, count * slots, 0).reshape(count, *[slots][: slots - 1], *timed.channel_shape)
        for array in usual_forms(draws):
            for path, stored in (("g.npz", array), ("g.h5", array.T)):
                monkeypatch.setattr("polar_env.data.files.read_variables", lambda path, H=stored: {"H": H})
                assert any(np.array_equal(each, draws) for each in readings_offered(path, timed)), (path, stored.shape)


def test_two_users_from_h5write_are_not_taken_for_ports():
    scenario = SCENARIO.replace(num_users=2)
    draws = sample_channels(scenario, 7, 0)
    path = save("h5", H=np.moveaxis(draws.reshape(7, 2, 10, 2), 0, -1).T)
    with pytest.raises(InputError, match=r"2 ways.* as draws,K,2N,j; .* as draws,j,2N,K\. .*h5write"):
        ChannelFile(path, scenario)
    file = ChannelFile(path, scenario, axes="Draws, j, 2n, k", gain_db=0)
    np.testing.assert_array_equal(file.read(slice(None)), draws)
    assert str(file) == "g.h5: H as draws,j,2N,K (draws: 7)"
    reading = {"variable": "H", "axes": "draws,j,2N,K", "gain_db": 0}
    assert file.record() == {"file": "g.h5", "sha256": file.fingerprint(), **reading}


def test_joined_summed_and_unnamed_axes():
    v_first = np.concatenate([DRAWS[:, :, :, 0], DRAWS[:, :, :, 1]], 2).swapaxes(2, 3)
    paths = np.stack([2 * v_first, -v_first, 0 * v_first], -1)
    for array, axes in [
        (v_first, "draws,K,j,i*N"),
        (v_first, "'draws K j I * n'"),
        (v_first[None, :, :, :, None, :, None], "draws,K,j,i*N"),
        (v_first[..., None], "draws,K,j,i*N,sum"),
        (paths[:, :, :, None, :, :, None], "draws,K,j,i*N,sum"),
        (np.stack([paths, 0 * paths]), "sum,draws,K,j,i*N,sum"),
        (np.stack([paths.real, paths.imag]), "part,draws,K,j,i*N,sum"),
        (DRAWS.reshape(21, 20), "draws*K,2N*j"),
    ]:
        assert_reads(save("npz", H=array), axes=axes)
    assert_reads(save("npz", H=DRAWS[:, 0]), DRAWS[:, :1], SCENARIO.replace(num_users=1), axes="draws,N,i,j")
    for axes, words in [
        ("draws,K,j,N,sum", "must be an order"),
        ("draws,K,j,i*2N,sum", "must be an order"),
        ("draws,K,j,i*N,paths", "axis 'paths'"),
        ("draws*sum,K,j,i*N", "unknown length"),
        ("draws,K,j,i*N", "but K = 3"),  # Paths are added up only on request.
        ("draws,K,j,i*N,1", "but K = 3"),
    ]:
        with pytest.raises(InputError, match=words):
            ChannelFile(save("npz", H=paths), SCENARIO, axes=axes)


def test_unnamed_axes_that_leave_two_readings_are_refused():
    path = save("npz", H=np.full((1, 2, 2, 1, 2, 2, 1), 1e-4j))
    with pytest.raises(InputError, match=r"2 ways.* as draws,K,j,1,i\*N,sum,1.*--channels-axes \""):
        ChannelFile(path, SCENARIO.replace(num_users=2, antennas_x=1), axes="draws,K,j,i*N,sum")


@pytest.mark.parametrize("kind", [*KINDS, "npy"])
def test_a_file_cut_anywhere_or_all_zero_is_named(kind):
    def saved(array):
        return save(kind, H=array) if kind != "npy" else np.save("g.npy", array) or Path("g.npy")

    path = saved(DRAWS)
    content = path.read_bytes()
    for size in (0, 4, 60, 130, 600, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="cut off"):
            ChannelFile(path, SCENARIO)
    with pytest.raises(InputError, match="all zero"):
        ChannelFile(saved(0 * DRAWS), SCENARIO)


TIMED = Scenario.load("office", num_users=3, antennas_x=5, antennas_z=1, slots=4)
EPISODES = sample_channels(SCENARIO, 24, 1).reshape(6, 4, 3, 5, 2, 2)


def test_a_time_axis_in_each_usual_place():
    last = np.moveaxis(EPISODES, 1, -1)
    for array in (EPISODES, EPISODES.reshape(6, 4, 3, 10, 2), np.moveaxis(last, 0, -1), cells(last, (6, 1))):
        assert_reads(save("v5", H=array), EPISODES, TIMED)
    v_first = EPISODES.transpose(0, 2, 5, 4, 3, 1).reshape(6, 3, 2, 1, 10, 1, 4)
    assert_reads(save("npz", H=v_first), EPISODES, TIMED, axes="draws,K,j,1,i*N,sum,slots")
    assert_reads(save("npz", H=EPISODES[0]), EPISODES[:1], TIMED)
    file = ChannelFile(save("npz", H=EPISODES.swapaxes(0, 1)), TIMED, axes="slots,draws,K,N,i,j")
    np.testing.assert_array_equal(file.read_slots(np.array([5, 2]), 1, 3), EPISODES[[5, 2], 1:3])
    np.testing.assert_array_equal(file.hold_out()[1].read(slice(None)), EPISODES[5:])


def test_a_time_axis_must_match_the_scenario():
    for array, scenario in ((EPISODES, SCENARIO), (EPISODES, TIMED.replace(slots=3)), (DRAWS, TIMED)):
        with pytest.raises(InputError, match="--slots"):
            ChannelFile(save("npz", H=array), scenario)
    holed = EPISODES.copy()
    holed[4, 2, 0] = np.inf
    with pytest.raises(InputError, match="draw 4, slot 2"):
        ChannelFile(save("npz", H=holed), TIMED)
