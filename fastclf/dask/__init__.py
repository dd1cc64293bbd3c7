"""Fitting and predicting on Dask arrays that no one machine could hold. Needs the `dask` extra."""

from ._fit import fit
from ._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
