"""Example data sets."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bayessurv.errors import check_choice

__all__ = ["load"]


@dataclass(frozen=True)
class _Remote:
    repository: str
    commit: str
    path: str
    sha256: str
    read: Callable[[str], pd.DataFrame]

    def load(self) -> pd.DataFrame:
        with warnings.catch_warnings():
            # In a notebook with no widgets, its import warns of a progress bar that goes unused.
            warnings.filterwarnings("ignore", "IProgress not found")
            import pooch

        name, folder = Path(self.path).name, os.environ.get("BAYESSURV_DATA")
        if folder and (local := Path(folder, name)).exists():
            # Left to pooch, a file that fails the check would be overwritten.
            if pooch.file_hash(str(local)) != self.sha256:
                raise OSError(f"{local} fails its SHA-256 check. Replace it or move it away.")
            return self.read(str(local))
        url = f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.path}"
        return self.read(pooch.retrieve(url, self.sha256, name, pooch.os_cache("bayessurv")))


def _read_guatemala(path: str) -> pd.DataFrame:
    children = pd.read_stata(path).rename(columns={"borde": "border"})
    whole = [name for name, column in children.items() if (column % 1 == 0).all()]
    return children.astype("float64").astype(dict.fromkeys(whole, "int64"))


def _read_gaming(path: str) -> pd.DataFrame:
    table = pd.read_csv(path, sep="\t")
    rows = table["year"].between(1989, 1999) & ~table["state"].isin(["AK", "HI"])
    columns = ["state", "year", "totpop", "rpcpinc", "ideology", "fedtribe", "religion", "adopt_ig"]
    return table.loc[rows, columns].reset_index(drop=True)


def _read_zelig(path: str) -> pd.DataFrame:
    return pd.read_csv(path, sep=" ").reset_index(drop=True)


_ZELIG = "IQSS/Zelig", "4cfde99c5efda661eacd87bf9d044fa692f7da1b"
_REMOTE = {
    "guatemala": _Remote(
        "grodri/grodri.github.io",
        "645d26aa56bb629b863ea6baec8c559674b4ac0d",
        "datasets/pebleystupp.dta",
        "23957caf351a67828094fe46d5252f8874ab0a1d66b0d9c1399c08c8807a36da",
        _read_guatemala,
    ),
    "gaming": _Remote(
        "picsolab/PolicyFlow",
        "41e83103e3745cb21253de7ddfcf7003df3dfd03",
        "data/replication/gaming.tab",
        "32a424af5ff1f51f6b95a1b979eb24ca665bc08487c5187fb10b885b7844ab5f",
        _read_gaming,
    ),
    "cabinets": _Remote(
        *_ZELIG,
        "data/coalition2.txt.gz",
        "247caffbab0a24a88c54cda9e36a3304f99d312e6bd0f2df9509f63af9745e57",
        _read_zelig,
    ),
    "disputes": _Remote(
        *_ZELIG,
        "data/mid.tab.gz",
        "a3ca4b23de24b5601e81715ee682d9c2cb1e14ea40f50a149928386fc06f085a",
        _read_zelig,
    ),
}


def load(name: str) -> pd.DataFrame:
    """An example data set. Please cite its source if you use it.

    - `rossi`: arrests of 432 released prisoners. Rossi, Berk and Lenihan (1980).
    - `guatemala`: deaths among 3,120 children of 851 mothers. INCAP and RAND survey, 1974-76;
      Pebley and Stupp (1987); Guo and Rodríguez (1992).
    - `gaming`: adoption of Indian gaming compacts by 48 states, 1989-1999. Boehmke (2005), from the
      archive of Desmarais, Harden and Boehmke (2015).
    - `cabinets`: durations of 314 governments. King, Alt, Burns and Laver (1990).
    - `disputes`: a case-control sample of 1,042 interstate disputes from 303,772 dyad-years. King
      and Zeng (2001), from Jones, Bremer and Singer (1996).

    Rossi comes with the package. The others are read from the folder that `BAYESSURV_DATA` names,
    or else downloaded once from GitHub.
    """
    check_choice("name", name, ("rossi", *_REMOTE))
    if name == "rossi":
        return pd.read_csv(Path(__file__).with_name("rossi.csv"), comment="#")
    return _REMOTE[name].load()
