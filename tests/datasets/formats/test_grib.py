"""GRIB as input, judged by ecCodes and cfgrib."""

import gzip
import json
import pickle
import random
from functools import cache

import cfgrib
import netCDF4
import numpy as np
import pytest
import rasterio.warp
import xarray as xr
from gribs import assembled, decoded, key, message, sections, small_grid, waves

import boundpack as bp
import boundpack.hdf5
from boundpack import cli
from boundpack._util.boxes import whole
from boundpack.datasets.formats import catalogue
from boundpack.datasets.formats.files import Files
from boundpack.datasets.formats.signatures import identify
from reference import array as reference


@pytest.fixture
def convert(tmp_path):
    def run(parts, out="out.nc", **options):
        (source := tmp_path / "in.grib").write_bytes(b"".join(parts))
        bp.compress_dataset(source, tmp_path / out, overwrite=True, **options)
        return opened(tmp_path / out)

    return run


def opened(path):
    engine = "zarr" if path.suffix == ".zarr" else "netcdf4"
    return xr.load_dataset(path, engine=engine, decode_coords="all")


def planes(dataset, cells):
    """All that are not empty."""
    found = [it for name in dataset for it in dataset[name].values.reshape(-1, cells)]
    return [it for it in found if not np.isnan(it).all()]


def assert_holds(dataset, messages):
    """Each message once, in float64."""
    expected = [*map(decoded, messages)]
    ours, theirs = (
        sorted(np.nan_to_num(it + 0.0, nan=1e30).tobytes() for it in its)
        for its in (planes(dataset, len(expected[0])), expected)
    )
    assert ours == theirs


def assert_same(variable, data):
    np.testing.assert_array_equal(variable.values.ravel(), decoded(data))


@cache
def ensemble():
    return [
        message(
            "regular_ll_pl_grib1",
            seed=n,
            **small_grid(48, 24),
            marsType="pf",
            paramId=130 + (n & 1),
            number=n >> 1 & 1,
            level=(850, 500)[n >> 2 & 1],
            step=6 * (n >> 3 & 1),
            dataDate=20200101 + (n >> 4),
        )
        for n in range(32)
    ]


def test_an_ensemble_looks_as_in_cfgrib(convert, tmp_path):
    ours = convert(ensemble())
    theirs = cfgrib.open_dataset(tmp_path / "in.grib", indexpath="").sortby("isobaricInhPa")
    xr.testing.assert_equal(ours.astype("f4"), theirs)
    for name in ("units", "long_name", "standard_name", "GRIB_paramId", "GRIB_typeOfLevel"):
        assert ours.u.attrs[name] == theirs.u.attrs[name]
    assert ours.attrs["GRIB_centre"] == "ecmf"
    assert_holds(ours, ensemble())


def test_every_packing_is_exact_in_float64(convert, tmp_path):
    grid, kinds = small_grid(80, 56), "simple complex complex_spatial_differencing ccsds jpeg png"
    packings = [f"grid_{it}" for it in (*kinds.split(), "second_order", "ieee")]
    holed = np.where(np.arange(4480) % 7, waves(4480), np.nan)
    holed[1] = 9999  # ecCodes' own mark for a missing cell
    messages = [
        message(values=holed if n % 2 else None, seed=n, packing=it, **grid, **more)
        for n, it in enumerate(packings)
        for more in ({"paramId": 130 + n, "decimalScaleFactor": 2, "bitsPerValue": 16},)
    ]
    messages += [
        message("regular_ll_pl_grib1", holed, **grid, paramId=157, decimalScaleFactor=1),
        message(values=np.full(4480, 2.7), **grid, paramId=129, decimalScaleFactor=3),
    ]
    assert_holds(dataset := convert(messages), messages)
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        for name in dataset:
            np.testing.assert_array_equal(file[name][...].filled(np.nan), dataset[name])


def test_planes_with_their_own_reference_values_cost_no_more_than_their_integers(tmp_path):
    rng = np.random.default_rng(0)
    weather = rng.normal(size=(40, 60)).cumsum(0) * 50
    integers = np.rint(weather + rng.normal(size=(12, 40, 60)) * 3).astype(np.int32)
    values = integers / 4 + rng.integers(0, 256, (12, 1, 1)) / 1024
    stream = bp.compress(values)
    assert len(stream) < 1.05 * len(bp.compress(integers))
    np.testing.assert_array_equal(bp.decompress(stream), values)
    np.testing.assert_array_equal(reference.decode(stream), values)


@pytest.mark.parametrize("digits", [(2, 2, 2, 2), (2, 2, 3, 3), (1, 2, 1, 0)])
def test_decimal_fields_shrink(convert, tmp_path, digits):
    messages = [
        message(
            values=np.round(waves(7200, n) / 10 ** (it - 1), it),
            **small_grid(120, 60),
            level=100 + n,
            changeDecimalPrecision=it,
        )
        for n, it in enumerate(digits)
    ]
    assert_holds(convert(messages, "out.zarr"), messages)
    chunks = [it for it in (tmp_path / "out.zarr/t/c").rglob("*") if it.is_file()]
    assert sum(it.stat().st_size for it in chunks) < 0.85 * sum(map(len, messages))


@pytest.mark.parametrize("seed", range(4))
def test_no_field_is_lost_or_misplaced(convert, seed):
    rng, messages = random.Random(seed), []
    for n in range((20, 6)[seed // 2 % 2]):
        values = waves(144, n)
        values[: rng.choice([0, 0, 30])] = np.nan
        messages.append(
            message(
                f"regular_ll_pl_grib{rng.choice([1, 2, 2])}",
                values,
                paramId=rng.choice([130, 130, 131]),
                typeOfLevel=rng.choice(["isobaricInhPa", "isobaricInhPa", "theta"]),
                level=rng.choice([300, 500, 700][: 1 + seed % 3]),
                step=rng.choice([0, 6]),
                dataDate=20200101 + rng.randrange(1 + seed),
                generatingProcessIdentifier=rng.choice([1, 1, 1, 2]),
                decimalScaleFactor=rng.choice([1, 1, 2 - seed % 2]),
            )
        )
    dataset = convert(messages, ("out.nc", "out.zarr")[seed % 2])
    assert_holds(dataset, messages)
    places = {}
    for variable in dataset.values():
        assert variable.isnull().all(variable.dims[-2:]).mean() <= 0.5
        for index in np.ndindex(variable.shape[:-2]):
            own = [*variable.dims, *variable.encoding["coordinates"].split()]
            labels = {it: variable[index][it].values for it in own if it in dataset.coords}
            places[np.nan_to_num(variable.values[index]).tobytes()] = variable.attrs, labels
    for data in messages:
        attrs, labels = places[np.nan_to_num(decoded(data)).tobytes()]
        stems = ("time", "step", key(data, "typeOfLevel"))
        time, step, level = (next(v for k, v in labels.items() if k.startswith(it)) for it in stems)
        assert attrs["GRIB_shortName"] == key(data, "shortName")
        assert str(time)[:10].replace("-", "") == str(key(data, "dataDate"))
        assert (step / np.timedelta64(1, "h"), level) == (key(data, "step"), key(data, "level"))


def test_what_tells_fields_apart_becomes_a_dimension_and_other_keys_are_kept(convert):
    messages = [
        message(
            seed=n,
            productDefinitionTemplateNumber=6,
            percentileValue=(90, 10)[n % 2],
            step=n // 2,
            backgroundProcess=7 + (n == 3),
        )
        for n in range(4)
    ]
    t = convert(messages).t
    assert_same(t.sel(percentileValue=90, step="1h"), messages[2])
    assert json.loads(t.attrs["GRIB_varying_keys"])["backgroundProcess"] == [7, 8, 7, 7]


def test_levels_are_not_rounded_and_scalars_say_whose_they_are(convert):
    def at(kind, value, digits=0, **more):
        surface = {
            "scaleFactorOfFirstFixedSurface": digits,
            "scaledValueOfFirstFixedSurface": value,
        }
        return message(seed=value, typeOfFirstFixedSurface=kind, **surface, **more)

    bottom = {"typeOfSecondFixedSurface": 106, "scaleFactorOfSecondFixedSurface": 1}
    dataset = convert(
        [
            *(at(104, it, 3) for it in (995, 990)),
            *(at(100, it) for it in (150, 50000)),
            at(103, 2),
            at(103, 10, parameterCategory=2, parameterNumber=2),
            at(106, 1, 1, **bottom, scaledValueOfSecondFixedSurface=4),
        ]
    )
    assert dataset.t_sigma.sigma.values.tolist() == [0.99, 0.995]
    assert dataset.t.isobaricInhPa.values.tolist() == [1.5, 500]
    assert dataset.depthBelowLandLayer_bounds.values.tolist() == [0.1, 0.4]
    assert "heightAboveGround_at_10" in dataset.u10.encoding["coordinates"]


def test_the_fields_of_one_message_share_its_sections(convert):
    holed = [np.where(np.arange(144) % 5, waves(144, n), np.nan) for n in range(2)]
    messages = [message(values=it, shortName=name) for it, name in zip(holed, "uv")]
    u, v = map(sections, messages)
    repeated = (6).to_bytes(4) + bytes([6, 254])
    dataset = convert([assembled(messages[0], [*u.values(), v[4], v[5], repeated, v[7]])])
    assert_same(dataset.u, messages[0])
    assert_same(dataset.v, messages[1])


def test_a_long_message_of_edition_1(tmp_path):
    grid = small_grid() | {"Ni": 2100, "Nj": 2000}
    data = message("regular_ll_pl_grib1", np.arange(2100 * 2000.0), **grid, bitsPerValue=32)
    assert len(data) > 1 << 24  # which its length's three bytes cannot say
    (path := tmp_path / "long.grib").write_bytes(data)
    with Files() as files:
        dataset, _ = catalogue.read(str(path), files)
        variable = dataset.variables["t2m"]
        piece = pickle.loads(pickle.dumps(variable.piece(whole(variable.shape))))
        assert not dataset.obstacles and np.array_equal(piece(files).ravel(), decoded(data))


@pytest.mark.parametrize(
    "sample, keys",
    [
        ("regular_gg_pl_grib1", {}),
        ("reduced_gg_pl_32_grib2", {}),
        ("regular_ll_pl_grib2", {"jPointsAreConsecutive": 1}),
    ],
)
def test_each_point_is_where_eccodes_puts_it(convert, sample, keys):
    (variable,) = convert([data := message(sample, **keys)]).values()
    assert_same(variable, data)
    for name in ("latitude", "longitude"):
        places = variable[name].broadcast_like(variable).transpose(*variable.dims)
        np.testing.assert_array_equal(places.values.ravel(), key(data, f"{name}s"))


def test_a_reduced_grid_does_not_outweigh_one_field(convert, tmp_path):
    convert([data := message("reduced_gg_pl_128_grib1", bitsPerValue=16, values=smooth(88838))])
    assert (tmp_path / "out.nc").stat().st_size < len(data)


def smooth(count):
    return np.sin(np.arange(count) / 50) + waves(count) / 500


def test_rows_that_alternate_are_turned(convert):
    data = message(alternativeRowScanning=1)
    expected = decoded(data).reshape(9, 16)
    expected[1::2] = expected[1::2, ::-1].copy()
    t = convert([data]).t
    np.testing.assert_array_equal(t, expected)
    np.testing.assert_array_equal(t.longitude, 10 + np.arange(16) / 2)


def _first(latitude, longitude):
    return {
        "latitudeOfFirstGridPointInDegrees": latitude,
        "longitudeOfFirstGridPointInDegrees": longitude,
        "jScansPositively": 1,
    }


_STEPS = {"Nx": 12, "Ny": 9, "DxInMetres": 90000, "DyInMetres": 80000}
_CONE = {"LoVInDegrees": 262.5, "Latin1InDegrees": 33, "Latin2InDegrees": 45, "LaDInDegrees": 33}
_POLE = {"orientationOfTheGridInDegrees": 255, "LaDInDegrees": 60}
_SOUTH = {"LaDInDegrees": -60, "projectionCentreFlag": 128}
_CYLINDER = {"Ni": 12, "Nj": 9, "DiInMetres": 90000, "DjInMetres": 80000, "LaDInDegrees": 20}
_ROTATION = {"latitudeOfSouthernPoleInDegrees": -40, "longitudeOfSouthernPoleInDegrees": 10}


@pytest.mark.parametrize(
    "template, keys",
    [
        (30, _STEPS | _CONE | _first(21, 237)),
        (30, _STEPS | _CONE | _first(21, 237) | {"shapeOfTheEarth": 5, "Latin2InDegrees": 33}),
        (20, _STEPS | _POLE | _first(30, 187)),
        (20, _STEPS | _POLE | _first(-50, 20) | _SOUTH),
        (10, _CYLINDER | _first(18, 175) | {"orientationOfTheGridInDegrees": 0}),
        (1, small_grid() | _ROTATION),
    ],
)
def test_a_grid_mapping_gives_the_points_of_eccodes(convert, tmp_path, template, keys):
    data = message("GRIB2", gridDefinitionTemplateNumber=template, **keys)
    (variable,) = convert([data]).values()
    assert_same(variable, data)
    said = variable.crs.attrs
    one, two = np.resize(said.get("standard_parallel", 0), 2)
    radius, top = said.get("earth_radius"), said.get("latitude_of_projection_origin")
    earth = f"+a={said.get('semi_major_axis', radius)} +b={said.get('semi_minor_axis', radius)}"
    meridian = next(it for name, it in said.items() if "longitude" in name)
    proj = {
        "lambert_conformal_conic": f"lcc +lat_1={one} +lat_2={two} +lat_0={top} +lon_0={meridian}",
        "polar_stereographic": f"stere +lat_ts={one} +lat_0={top} +lon_0={meridian}",
        "mercator": f"merc +lat_ts={one} +lon_0={meridian}",
        "rotated_latitude_longitude": f"ob_tran +o_proj=eqc +lon_0={meridian + 180} "
        f"+o_lat_p={said.get('grid_north_pole_latitude')}",
    }[said["grid_mapping_name"]]
    unit = np.radians(radius) if template == 1 else 1
    x, y = np.meshgrid(*(variable[it].values * unit for it in variable.dims[::-1]))
    east, north = rasterio.warp.transform(
        f"+proj={proj} {earth}", f"+proj=longlat {earth}", x.ravel(), y.ravel()
    )
    np.testing.assert_allclose(north, key(data, "latitudes"), atol=1e-4)
    np.testing.assert_allclose((east - key(data, "longitudes") + 180) % 360, 180, atol=1e-4)


def test_a_bound_is_physical_and_passes_by_codes_and_spectra(convert):
    holed = np.where(np.arange(144) % 5, waves(144), np.nan)
    messages = {
        "t": message(values=holed, decimalScaleFactor=2),
        "ptype": message(values=np.arange(144.0) % 13 * 20, paramId=260015),
        "vo": message("sh_ml_grib2", paramId=138, bitsPerValue=16),
        "u": message(
            "GRIB2", waves(50), gridDefinitionTemplateNumber=101, numberOfDataPoints=50, paramId=131
        ),
    }
    dataset = convert(messages.values(), "out.zarr", abs_error=0.1)
    for name in ("t", "u"):
        error = dataset[name].values.ravel() - decoded(messages[name])
        assert 0.05 < np.nanmax(abs(error)) <= 0.1
    np.testing.assert_array_equal(dataset.t.isnull().values.ravel(), np.isnan(holed))
    assert_same(dataset.ptype, messages["ptype"])
    assert_same(dataset.vo, messages["vo"])


@pytest.mark.parametrize("between", ["a.nc", "a.h5", "a.zarr"])
def test_a_later_bound_passes_by_codes_and_spectra_too(run, tmp_path, between):
    codes = message(values=np.arange(144.0) % 13 * 20, paramId=260015)
    spectrum = message("sh_ml_grib2", paramId=138, bitsPerValue=16)
    (tmp_path / "in.grib").write_bytes(message(values=waves(144)) + codes + spectrum)
    run(f"compress in.grib {between}")
    said = run(f"compress {between} b.nc --abs-error 0.1")
    assert "ptype (integers or flags)" in said and "vo (spherical harmonics)" in said


@pytest.mark.parametrize("store", ["a.nc", "a.zarr"])
def test_a_plain_file_is_deflated(run, tmp_path, store):
    (tmp_path / "in.grib").write_bytes(data := message("regular_gg_ml_grib2", smooth(8192)))
    run(f"compress in.grib {store}")
    run(f"decompress {store} plain.nc")
    with netCDF4.Dataset("plain.nc") as file:
        assert file["t"].filters()["zlib"] and file["t"].filters()["shuffle"]
        assert np.array_equal(file["t"][...].ravel(), decoded(data))
        assert not any(it.startswith("boundpack") for it in file["t"].ncattrs())


def test_a_grid_that_cannot_be_placed_keeps_its_keys(convert):
    data = message("GRIB2", gridDefinitionTemplateNumber=30, Nx=4, Ny=3, DxInMetres=0)
    with pytest.warns(UserWarning, match="lambert grid .* gets no coordinates"):
        dataset = convert([data])
    assert dataset.t.dims == ("y", "x") and dataset.attrs["GRIB_Nx"] == 4


def test_headings_and_padding_are_no_obstacle(convert):
    messages = [message(seed=n, step=n) for n in range(2)]
    heading = b"\x01\r\r\n123\r\r\nHTPA50 KWBC 010000\r\r\n"
    t = convert([bytes(600), heading, messages[0], b"\r\r\n\x03", bytes(70000), messages[1]]).t
    assert_holds(t.to_dataset(), messages)
    before = json.loads(t.attrs["GRIB_varying_keys"])["bytesBefore"]
    assert before == ["123\r\r\nHTPA50 KWBC 010000", None]


def test_text_about_grib_is_not_grib(tmp_path):
    for text in (
        b"GRIB files of 2020\n",
        b"notes.grib" + bytes(90) + b"0644" + bytes(9) + message(),
    ):
        (tmp_path / "file").write_bytes(text)
        assert identify(str(tmp_path / "file")) is None


def _spoilt(data, section, at, value):
    parts = sections(data)
    parts[section] = parts[section][:at] + value + parts[section][at + len(value) :]
    return assembled(data, parts.values())


@pytest.mark.parametrize(
    "name, spoil",
    [
        ("damaged_messages", lambda it: it[:-40]),
        ("damaged_messages", lambda it: it[:2]),
        ("damaged_messages", lambda it: b"GRIX" + it[4:120] + b"7777"),
        ("damaged_messages", lambda it: _spoilt(it, 3, 12, b"\x77\x77")),
        ("damaged_messages", lambda it: _spoilt(it, 5, 5, b"\x7f")),
        ("bufr_messages", lambda it: b"BUFR\0\0\x20\4" + bytes(20) + b"7777"),
        ("other_bytes", lambda it: b"notes " * 99),
    ],
)
def test_what_is_not_taken_stops_the_run(convert, capfd, name, spoil):
    good = [message(seed=n, step=n) for n in range(2)]
    bad = spoil(message(step=9))
    for parts in ([*good, bad], [good[0], bad, good[1]])[: 1 + (len(bad) > 2)]:
        with pytest.raises(ValueError, match=f"{name} of .* at byte"):
            convert(parts)
    assert_holds(convert(parts, exclude=[name]), good)
    assert capfd.readouterr().err == ""


def test_a_crash_of_eccodes_is_an_error(convert, capfd):
    data = message(packing="grid_complex_spatial_differencing")
    with pytest.raises(ValueError, match="at byte 0 is damaged"):
        convert([_spoilt(data, 5, 36, b"\xff")])
    assert capfd.readouterr().err == ""
    assert_holds(convert([data]), [data])


def test_files_are_read_as_one_however_they_are_split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messages = ensemble()
    (tmp_path / "a.grib").write_bytes(b"".join(messages[:3]))
    (tmp_path / "b.grib.gz").write_bytes(gzip.compress(b"".join(messages[3:])))
    for command in (
        "compress a.grib b.grib.gz out.zarr --abs-error u=0.5",
        "compare a.grib b.grib.gz out.zarr",
        "decompress out.zarr plain.nc",
        "advise a.grib",
    ):
        assert not cli.run(command.split())
    plain = opened(tmp_path / "plain.nc")
    assert plain.t.shape == (2, 2, 2, 2, 24, 48)
    assert_holds(plain[["t"]], messages[::2])
