"""The manual's examples run, its links lead somewhere, and its reference is up to date."""

import importlib.util
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from boundpack.archive import workers

PAGES = ["arrays", "datasets", "images", "ir", "models", "serving", "stores", "tensors", "tiny"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{it}.md" for it in PAGES)])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    if page == "docs/images.md":
        pytest.importorskip("torch")
    for example in examples:
        if "import torch" not in example or importlib.util.find_spec("torch"):
            exec(example, {})


def test_the_tutorial_runs(run, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text()
    subprocess.run([sys.executable, ROOT / "examples/sample_data.py", "climate"], check=True)
    monkeypatch.setattr(workers, "_Processes", lambda _, __, report: workers._Here(report))
    first, *commands = re.findall(r"^\$ boundpack (.*)", page, re.MULTILINE)
    assert "Wrote recipe.toml" in run(first)
    Path("recipe.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[-1])
    printed = "".join(map(run, commands))
    assert all(it in printed and it in page for it in ("3 compressed", "no damage", "3 restored"))
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert 299 < names["sea"].mean() < 303
    names["sea"].close()


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in titles}

    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )


def test_the_reference_is_up_to_date():
    writer = runpy.run_path(str(ROOT / "docs/write_reference.py"))
    assert writer["PAGE"].read_text() == writer["page"](), "run docs/write_reference.py"


def test_the_training_example_learns(device):
    if device == "wgpu":
        pytest.skip("PyTorch cannot share wgpu's memory")
    pytest.importorskip("torch")
    script = ROOT / "examples/train_from_compressed.py"
    command = [sys.executable, script, "--device", device, "--steps", "20"]
    first, last = map(float, re.findall(r"loss (.*)", subprocess.check_output(command, text=True)))
    assert last < first / 4


def test_the_simulation_example_keeps_its_bound(device, tmp_path):
    if device == "wgpu":
        pytest.skip("PyTorch cannot share wgpu's memory")
    pytest.importorskip("torch")
    script, side = ROOT / "examples/simulation_snapshots.py", "24" if device == "cpu" else "96"
    command = [sys.executable, script, tmp_path, "--device", device, "--side", side]
    errors = re.findall(r"largest error (.*)", subprocess.check_output(command, text=True))
    assert len(errors) == len(list(tmp_path.iterdir())) == 3
    assert all(0 < float(it) <= 1e-3 for it in errors)


def test_the_gpu_page_s_examples_run(real_gpu):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/gpu.md").read_text(), re.DOTALL)
    names = {}
    for example in examples:
        if "torch" in example and (real_gpu != "cuda" or not importlib.util.find_spec("torch")):
            continue
        exec(example.replace('"cuda"', repr(real_gpu)), names)
    assert len(names["frames"]) == 8
