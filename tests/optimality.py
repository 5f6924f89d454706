"""glmnet's objective on a plain matrix, written apart from the solver that it checks."""

import numpy as np
import pandas as pd
from scipy.special import expit


def made(rows, columns, seed=0, signal=2.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    y = random.random(rows) < expit(x[:, :3] @ [signal, -signal / 2, signal / 4][:columns] - 0.5)
    y[:4] = True, True, False, False
    return x, y.astype(int)


def frame(x, y, **more):
    return pd.DataFrame(x, columns=[f"x{at}" for at in range(x.shape[1])]).assign(y=y, **more)


def slopes(model):
    return np.array([value for name, value in model.coef.items() if name != "Intercept"])


def violation(coefficients, x, y, method, strength=None, weights=None, offset=0.0):
    """How far the conditions for a minimum are from holding, in columns of unit size."""
    strength = method.strength if strength is None else strength
    coefficients = np.asarray(coefficients)
    has_intercept = len(coefficients) > x.shape[1]
    b = coefficients[int(has_intercept) :]
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    centred = x - weights @ x
    spread = np.sqrt(weights @ centred**2)
    residuals = weights * (y - expit(x @ b + has_intercept * coefficients[0] + offset))
    columns = centred if has_intercept else x
    factors = spread if method.standardize else 1
    pull = residuals @ columns - strength * (1 - method.mix) * factors**2 * b
    threshold = strength * method.mix * factors
    miss = np.where(
        b == 0, np.maximum(abs(pull) - threshold, 0), abs(pull - threshold * np.sign(b))
    )
    varies = np.ptp(x, axis=0) > 0
    sizes = np.sqrt(weights @ columns**2)
    return max((miss[varies] / sizes[varies]).max(initial=0), has_intercept * abs(residuals.sum()))
