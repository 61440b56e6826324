"""nutpie's NUTS on the whitened posterior: the last resort, since it has to compile."""

from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc
from tqdm import tqdm

from bayessurv.graphs.threads import cores
from bayessurv.inference.chains import Chains, Settings
from bayessurv.inference.density import LogDensity, Whitening


def sample(
    density: LogDensity,
    whitening: Whitening,
    settings: Settings,
    rng: np.random.Generator,
    progress: tqdm,
) -> Chains:
    tune, target_accept = settings.adaptation(usual=(400, 0.9), careful=(1000, 0.98))
    thinning = 3 if settings.careful else 1
    progress.reset(settings.chains * (tune + settings.draws * thinning))
    progress.set_description("Compiling")
    native = density.compile()
    progress.set_description("NUTS")

    def log_density(u: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = native(whitening.position(u))
        return float(value), whitening.pull_back(gradient)

    def show(chains: list[Any]) -> None:
        progress.update(sum(chain.finished_draws for chain in chains) - progress.n)

    model = from_pyfunc(
        density.size,
        make_logp_fn=lambda: log_density,
        make_expand_fn=lambda *_: lambda u: {"u": u.copy()},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(density.size,)],
        expanded_names=["u"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, density.size),
    )
    running = nutpie.sample(
        model,
        draws=settings.draws * thinning,
        tune=tune,
        chains=settings.chains,
        # On small data, chains would spend longer waiting for the interpreter than working.
        cores=min(cores(), settings.chains) if density.cost > 2000 else 1,
        seed=int(rng.integers(2**32)),
        target_accept=target_accept,
        save_warmup=False,
        progress_bar=False,
        progress_callback=show,
        blocking=False,
    )
    try:
        trace = running.wait()
    except KeyboardInterrupt:
        running.cancel()  # left alone, nutpie would return the unfinished chains as a result
        raise
    progress.update(progress.total - progress.n)
    shape = settings.chains, settings.draws
    u = trace.posterior["u"].to_numpy()[:, ::thinning].reshape(-1, density.size)
    diverging = trace.sample_stats["diverging"].to_numpy().reshape(*shape, thinning).any(axis=2)
    record = {"sampler": "NUTS", "steps_per_draw": thinning, "target_accept": target_accept}
    return Chains(whitening.position(u.T).reshape(density.size, *shape), diverging, record)
