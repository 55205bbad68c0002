"""How the summary names and describes the estimator."""

from smaftsvm.estimators.records import Fit

_DISTRIBUTION_NAMES = {
    "weibull": "Weibull",
    "lognormal": "log-normal",
    "loglogistic": "log-logistic",
    "gengamma": "generalized gamma",
}


def get_estimator_labels(fit: Fit) -> dict[str, str]:
    """Return the overview's entries for the semiparametric or a parametric estimator."""
    if dist := fit.settings.get("dist"):
        labels = {"Estimator": "maximum likelihood", "Distribution": str(dist)}
        return labels | {
            name.title(): f"{fit.extras[name]:.4g}"
            for name in ("scale", "shape")
            if name in fit.extras
        }
    if "rho" in fit.settings:
        return {"Estimator": "weighted log-rank", "Rho": f"{fit.settings['rho']:.2f}"}
    return {}


def describe_estimator(fit: Fit) -> list[str]:
    """Return a sentence on the estimator, if it is parametric, or semiparametric with a term."""
    if dist := str(fit.settings.get("dist", "")):
        name = _DISTRIBUTION_NAMES.get(dist, dist)
        return [f"Method: {name} accelerated failure time model, by maximum likelihood."]
    if "rho" in fit.settings and len(fit.coef) > 1:
        return [
            "Method: accelerated failure time model with a spline error distribution. The "
            "coefficients solve Harrington-Fleming weighted log-rank equations."
        ]
    return []
