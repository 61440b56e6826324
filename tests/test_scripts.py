import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text() and page.name != "fitting.md"  # test_pymc.py runs that one
]


def skip_without_data(code, request):
    if set(re.findall(r'datasets\.load\("(\w+)"', code)) - {"rossi"}:
        request.getfixturevalue("dataset")


@pytest.mark.parametrize("script", sorted(ROOT.glob("models/*.py")), ids=lambda path: path.stem)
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
