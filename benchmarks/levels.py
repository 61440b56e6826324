"""Virtual response: a simulated reliability test at the eight corners of a factorial design."""

import numpy as np
import pandas as pd


def simulate_levels(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x = (np.arange(rows)[:, None] >> np.arange(3)) % 2
    failure = rng.weibull(1.4, rows) * np.exp(-x @ [0.5, -0.3, 0.8] / 1.4)
    censoring = rng.uniform(0, 3, rows)
    frame = pd.DataFrame(x, columns=["x0", "x1", "x2"])
    return frame.assign(time=np.minimum(failure, censoring), event=1 * (failure < censoring))
