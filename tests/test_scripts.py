import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayessurv as bsv

from support import fit

ROOT = Path(__file__).parents[1]
# The frailty tests run the other one, and check its numbers.
SCRIPTS = [path for path in sorted(ROOT.glob("models/*.py")) if path.stem != "gamma_frailty"]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


def skip_without_data(code, request):
    if set(re.findall(r'datasets\.load\("(\w+)"', code)) - {"rossi"}:
        request.getfixturevalue("dataset")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_each_model_script_runs(script, request, tmp_path, monkeypatch, capsys):
    skip_without_data(script.read_text(), request)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert all((tmp_path / name).stat().st_size for name in re.findall(r"Wrote (\S+)", printed))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_the_manuals_samples_run(page, request, tmp_path, monkeypatch):
    samples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    skip_without_data("".join(samples), request)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(samples), names)
    assert "bsv" in names


def test_the_commands_that_stand_beside_statas_run():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(2, size=(200, 3)), columns=["d", "z", "seen"])
    df = df.assign(t=rng.uniform(0.5, 4, 200), x=rng.normal(size=200), start=0.2, id=df.index)
    df = df.assign(g=df.id % 10, cause=df.d * rng.integers(1, 3, 200))
    model = bsv.Cox("Surv(t, d) ~ x + z", df)
    names = {"bsv": bsv, "df": df, "model": model, "fit": fit(model)}
    page = (ROOT / "docs" / "translations.md").read_text().replace("\\|", "|")
    commands = re.findall(r"`((?:bsv|fit|model)\.[^`]+)`", page)
    assert len(commands) > 30
    assert all(eval(command, names) is not None for command in commands)


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"::: \S*\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert set(bsv.__all__) - set(listed) == {"datasets", "priors"}
