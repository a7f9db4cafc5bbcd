"""scikit-learn estimators. They check their input as scikit-learn does, and leave the fitting to galton."""

try:
    import sklearn.base  # noqa: F401
except ImportError as error:
    raise ImportError('galton.sklearn needs the sklearn extra: pip install ".[sklearn]" in a clone.') from error

from galton.sklearn.classifiers import GLMClassifier, GLMClassifierCV
from galton.sklearn.regressors import GLMRegressor, GLMRegressorCV

__all__ = ["GLMClassifier", "GLMClassifierCV", "GLMRegressor", "GLMRegressorCV"]
