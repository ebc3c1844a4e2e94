"""Fit a Gaussian mixture to frames."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture


def fit_mixture(frames: Floats, components: int, iterations: int = 20) -> Mixture:
    spread = frames.std(0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Callers stop it early on purpose.
        fitted = GaussianMixture(
            components,
            covariance_type="diag",
            init_params="k-means++",
            max_iter=iterations,
            reg_covar=1e-2,
            tol=5e-3,
            random_state=0,
        ).fit(frames / spread)
    arrays = fitted.weights_, fitted.means_ * spread, fitted.covariances_ * spread**2
    return Mixture(*(array.astype(np.float32) for array in arrays))
