"""Recipes, through `compress`."""

import json
from pathlib import Path

import numpy as np
import pytest
import zarr
from support import smooth
from trees import RECIPE, history, values

import boundpack as bp
from boundpack.datasets.recipes import Recipe, file_matches


@pytest.fixture
def cook(run):
    """Gives each coded variable's mode, and all that was printed."""
    history("in.nc")

    def cook(recipe, more="", target="out.zarr"):
        Path("r.toml").write_bytes(recipe.encode() if isinstance(recipe, str) else recipe)
        said = run(f"compress in.nc {target} -f --recipe r.toml --json {more}")
        variables = json.loads(said.splitlines()[-1])["variables"]
        return {name: it["mode"] for name, it in variables.items() if it["bound"]}, said

    return cook


def test_the_first_rule_wins_and_a_glob_passes_helpers_by(cook):
    modes, said = cook(RECIPE)
    assert modes == {"TS": "abs_error", "PRECT": "pointwise_error"}
    assert "warning" not in said
    store, wet, warm = zarr.open("out.zarr"), values("in.nc", "PRECT"), values("in.nc", "TS")
    assert (abs(store["PRECT"][:] - wet) <= 0.02 * wet.astype(float)).all()
    assert 0 < abs(store["TS"][:] - warm).max() <= 1e-3 * np.ptp(warm)
    assert all((store[it][:] == values("in.nc", it)).all() for it in ("lat", "gw"))


@pytest.mark.parametrize(
    ("rule", "lossy"),
    [
        ('match = "gw"', {"gw"}),
        ('match = "g*"', set()),
        ('match = ["/TS", "absent"]', {"TS"}),
        ('match = "*"', {"TS"}),  # which would wipe out the rain
        ('standard_name = "surface_*"', {"TS"}),
        ('match = "P*"\nstandard_name = "surface_temperature"', set()),
        ('files = "*.nc"', {"TS"}),
        ('files = "*.h5"\nmatch = "TS"', set()),
        ('match = "TS"\n[[rule]]\nmatch = "*"', set()),
    ],
)
def test_what_a_rule_takes(cook, rule, lossy):
    assert cook(f"[[rule]]\n{rule}\nabs_error = 0.01\n")[0].keys() == lossy


def test_each_variable_has_its_own_options(cook):
    kept = float(values("in.nc", "TS")[2, 3, 4])
    recipe = f"""
        [[rule]]
        match = "TS"
        abs_error = 0.1
        keep = [{kept!r}]
        rewritable = true
        chunks = {{ time = 2 }}
        shards = {{ time = 4 }}
        [[rule]]
        match = "*"
        exclude = ["g*", "absent"]
        effort = "fast"
    """
    cook(recipe, "--chunks lat=24")
    store = zarr.open("out.zarr")
    assert (store["TS"].chunks, store["TS"].shards) == ((2, 24, 64), (4, 24, 64))
    assert store["TS"][2, 3, 4] == kept
    assert (store["PRECT"].chunks, store["PRECT"].serializer.effort) == ((6, 24, 64), "fast")
    assert "gw" not in store


def test_a_named_flag_comes_first_and_a_plain_one_last(cook):
    assert cook(RECIPE, "--rmse TS=0.1")[0]["TS"] == "rmse"
    modes, _ = cook('[[rule]]\nmatch = "TS"\nrmse = 0.1', "--range-error 0.01")
    assert modes == {"TS": "rmse", "PRECT": "abs_error"}


@pytest.mark.parametrize("target", ["out.nc", "out.bpk"])
def test_a_size_as_a_bound(cook, target):
    _, said = cook('[[rule]]\nmatch = "TS"\nmax_bytes = "9kB"', "-v TS", target)
    assert 8500 < json.loads(said)["variables"]["TS"]["nbytes"] <= 9000


def test_raw_binary_and_the_python_call(run):
    smooth((40, 200)).tofile("x.f32")
    rule = 'files = "*.f32"\nshape = [40, 200]\ndtype = "float32"\nabs_error = 0.01'
    Path("r.toml").write_text(f"[[rule]]\n{rule}")
    (summary,) = bp.compress_dataset("x.f32", "x.h5", recipe="r.toml").values()
    assert 0 < summary.max_error <= 0.01


def test_what_has_no_effect_is_reported_with_its_line(cook):
    recipe = (
        '[[rule]]\nmatch = "Ts"\n\n[[rule]]\nmatch = "*"\nchunks.tiem = 2\n[[rule]]\nmatch = "TS"'
    )
    lines = cook(recipe)[1].splitlines()
    assert "r.toml, line 1: the rule for Ts matches nothing" in lines[0]
    assert "line 6: none of the rule's variables has the dimension tiem" in lines[1]
    assert "line 7: the rule for TS" in lines[2]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("abs_eror = 1", 11, "did you mean abs_error"),
        ("abs_error = -1", 11, "not negative"),
        ('abs_error = "0.1"', 11, "must be a number"),
        ("abs_error = true", 11, "must be a number"),
        ("abs_error = 1\n\nrmse = 1", 13, "at most one bound"),
        ("keep = [\n1,\n'a']", 11, "must be a number"),
        ("keep = [\n1,\n2]\neffort = 'most'", 14, "effort must be"),
        ("chunks = 5", 11, "must be a table"),
        ("max_bytes = '2 parsecs'", 11, "not a size"),
        ("threads = 2", 11, "command line"),
        ("model = 'absent.bpm'", 11, "absent.bpm"),
        ("rewritable = true\npsnr = 50", 9, "not psnr"),
        ("[[rule]]\nabs_error = 1", 11, "needs match"),
        ("[[rules]]\nmatch = 'a'", 11, "outside any rule"),
        ("abs_error = 0,1", 11, "not TOML"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, line, cause):
    (path := tmp_path / "r.toml").write_text(f'{RECIPE}\n[[rule]]\nmatch = "x"\n{text}\n')
    with pytest.raises(ValueError, match=rf"line {line}\b") as caught:
        Recipe.load(path)
    assert cause in str(caught.value)


@pytest.mark.parametrize("ending", ["\r\n", "\r", " \t\n"])
def test_a_recipe_as_people_save_it(tmp_path, ending):
    (clean := tmp_path / "a").write_text(RECIPE)
    (saved := tmp_path / "b").write_bytes(
        f"# é\n{RECIPE}".replace("\n", ending).encode("utf-8-sig")
    )
    assert Recipe.load(saved).rules == Recipe.load(clean).rules != []
    saved.write_bytes(RECIPE.encode("utf-16"))
    with pytest.raises(ValueError, match="line 1: save the recipe as UTF-8"):
        Recipe.load(saved)


def test_a_join_needs_one_set_of_rules(run):
    history("a.nc"), history("b.nc", 9)
    Path("r.toml").write_text('[[rule]]\nfiles = "a*"\nabs_error = 1')
    assert "only one of a.nc and b.nc" in run("compress a.nc b.nc o.nc --recipe r.toml", fails=True)


def test_globs_for_files():
    taking = ["*.nc", "b[1].nc", "atm/*", "atm/", "./atm/1990/*.nc", "**/1990/*", "**/atm/*"]
    assert all(file_matches("atm/1990/b[1].nc", it) for it in taking)
    assert not any(file_matches("atm/1990/b[1].nc", it) for it in ["atm", "1990/*", "*.NC"])
