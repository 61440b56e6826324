import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "models",
    "priors",
    "frailty",
    "predictions",
    "checks",
    "plots",
    "saving",
    "descriptive",
    "competing",
]
PAGES += ["cure", "recurrent", "selection"]


@pytest.mark.parametrize("script", sorted(ROOT.glob("models/*.py")), ids=lambda path: path.stem)
def test_each_model_script_runs(script, request, tmp_path, monkeypatch, capsys):
    if set(re.findall(r'datasets\.load\("(\w+)"', script.read_text())) - {"rossi"}:
        request.getfixturevalue("dataset")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert all((tmp_path / name).stat().st_size for name in re.findall(r"Wrote (\S+)", printed))


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_manuals_samples_run(page, request, tmp_path, monkeypatch):
    samples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    if "guatemala" in "".join(samples):
        request.getfixturevalue("dataset")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(samples), names)
    assert "bsv" in names
