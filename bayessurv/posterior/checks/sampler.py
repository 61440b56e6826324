"""The sampler's diagnostics, in plain words."""

from bayessurv.inference.diagnostics import LEAST_ESS_PER_CHAIN, MOST_R_HAT
from bayessurv.posterior.state import Posterior


class Verdict(str):
    """Text that shows as it reads. `passed` says whether the draws pass every check."""

    passed: bool

    def __repr__(self) -> str:
        return str(self)


def verdict(posterior: Posterior) -> Verdict:
    if posterior.is_prior:
        raise ValueError("These draws are from the prior, so no sampler ran. Use model.fit().")
    if posterior.is_bootstrap:
        text = Verdict("The draws are independent, from the Bayesian bootstrap. No sampler ran.")
        text.passed = True
        return text
    diagnostics, (chains, draws) = posterior.diagnostics, posterior.sizes
    r_hat = diagnostics.table["r_hat"]
    ess = diagnostics.table[["ess_bulk", "ess_tail"]].min(axis=1)
    lines = [
        posterior.warning or "The draws pass every check of the sampler.",
        f"Draws: {chains} x {draws:,}, of which {diagnostics.divergences:,} diverged.",
    ]
    if r_hat.notna().any():
        lines.append(
            f"Agreement between {'chains' if chains > 1 else 'the halves of the chain'}: R-hat is "
            f"at most {r_hat.max():.3f}, for {r_hat.idxmax()}. The limit is {MOST_R_HAT}."
        )
    if ess.notna().any():
        lines.append(
            f"Precision: the draws are worth at least {ess.min():,.0f} independent ones, for "
            f"{ess.idxmin()}. At least {LEAST_ESS_PER_CHAIN * chains:,} are needed."
        )
    text = Verdict("\n".join([*lines, "This says nothing of whether the model fits the data."]))
    text.passed = not posterior.warning
    return text
