"""Execute the notebooks. An error or a warning in any of them fails the run."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient


def execute(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    # Another backend would keep the plots out of the outputs.
    env = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    kernel = AsyncKernelManager(ip="127.0.0.1", transport_encryption="auto")
    client = NotebookClient(notebook, kernel, record_timing=False, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as folder:
        return client.execute(cwd=folder, env=env, cleanup_kc=True)


def warnings_in(notebook: nbformat.NotebookNode) -> list[str]:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.text for output in outputs if output.get("name") == "stderr"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="by default, all of them")
    parser.add_argument("--write", action="store_true", help="store the new outputs")
    options = parser.parse_args()
    for path in options.paths or sorted(Path(__file__).parent.glob("*.ipynb")):
        start = time.perf_counter()
        notebook = execute(path)
        if warnings := warnings_in(notebook):
            raise SystemExit(f"{path.name} warned:\n{''.join(warnings)}")
        if options.write:
            nbformat.write(notebook, path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
