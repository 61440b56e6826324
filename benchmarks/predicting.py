"""Time and memory of predictions from 4,000 draws: `uv run benchmarks/predicting.py`."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import baselines
import numpy as np
from zoo import X, surv

import bayessurv as bsv

SIMULATED = surv(*X)
MODELS = {
    "Weibull AFT": lambda data: bsv.AFT(SIMULATED, data),
    "Piecewise Cox": lambda data: bsv.Cox(SIMULATED, data),
    "Piecewise Cox, own cluster of 500": lambda data: bsv.Cox(f"{SIMULATED} + (1 | g)", data),
}


def measure(name: str) -> str:
    data = baselines.simulate(10_000, 10, seed=2027).assign(g=np.arange(10_000) % 500)
    fit, times = MODELS[name](data).fit(progressbar=False), np.linspace(0.05, 7.5, 100)
    seconds = []
    for ask in (lambda: fit.predict(data.head(100)), fit.standardize):
        start = time.perf_counter()
        ask().survival(times).summary()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3  # Linux counts kilobytes
    return f"| {name} | {seconds[0]:.2f} | {seconds[1]:.1f} | {peak:,.0f} |"


if __name__ == "__main__":
    print("| Model | Summary, 100 x 100 (s) | Standardising, 10,000 x 100 (s) | Peak memory (MB) |")
    print("|---|--:|--:|--:|")
    for model in MODELS:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, model).result(), flush=True)
