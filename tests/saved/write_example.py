"""Writes stored examples of the saved format, with the numbers that they must reproduce.

Run ``python tests/saved/write_example.py`` once for each new format version. The files of earlier
versions stay, since they must still load. Commit f75ab1d wrote those of version 1.
"""

import io
import json
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy as np

from smaftsvm import PLSAFT, BuckleyJames, SemiparamAFT
from smaftsvm.datasets import load_gbsg

HERE = Path(__file__).parent
DATA = load_gbsg().iloc[::5]
DATA = DATA.assign(
    arm=np.where(DATA["hormon"] == 1, "treated", "control"),
    ward=np.arange(len(DATA)) % 23,
    count=np.resize([1, 2, 3], len(DATA)),
    share=np.resize([0.5, 1.25, 2.1], len(DATA)),
    entry=(DATA["rfstime"] * np.resize([0, 0.2, 0.5], len(DATA))).round(),
    before=DATA["rfstime"] // 180 * 180,
    after=(DATA["rfstime"] // 180 * 180 + 180).where(DATA["status"] == 1),
    years=DATA["rfstime"] / 365,
)
NEW = DATA.iloc[::45]


def build_model(right_side="arm + size", kind=SemiparamAFT, outcome="rfstime, status", **options):
    return kind.from_formula(f"Surv({outcome}) ~ {right_side}", DATA, **options)


def fit_examples(version):
    bootstrap, columns = {"n_boot": 12}, "arm + size + age + nodes"
    transformed = "C(grade) + arm * center(size) + bs(nodes, df=3) + s(age)"
    arrays = DATA["rfstime"], DATA["status"], DATA[["size"]], DATA[["age"]]
    outputs = {
        "default": build_model(transformed).fit(**bootstrap),
        "quadprog": build_model("arm + s(age)").fit("quadprog", **bootstrap),
        "km": build_model().fit(censoring="km", **bootstrap),
        "squared": build_model().fit(loss="squared", **bootstrap),
        "sandwich": build_model().fit(cov_type="sandwich"),
        "none": build_model("arm + s(age, nodes, rank=12)").fit(cov_type="none"),
        "dispersion": build_model(dispersion="arm + size").fit(**bootstrap),
        "counts": build_model(
            weights="count", **({"weight_type": "frequency"} if version > 1 else {})
        ).fit(**bootstrap),
        "sampling": build_model(weights="share").fit(**bootstrap),
        "clusters": build_model(groups="ward").fit(**bootstrap),
        "by": build_model("arm + s(age, by=arm)").fit(**bootstrap),
        "arrays": SemiparamAFT(*arrays).fit(**bootstrap),
        "intercept": build_model("1").fit(**bootstrap),
        "buckley-james": build_model(columns, BuckleyJames).fit(**bootstrap),
        "ridge": build_model(columns, BuckleyJames).fit(ridge=2.0, **bootstrap),
        "pls": build_model(columns, PLSAFT).fit(n_components=2, **bootstrap),
        "identity": build_model(outcome="years, status", transform="identity").fit(**bootstrap),
        "remove_data": build_model("arm + s(age)").fit(**bootstrap),
    }
    outputs["remove_data"].remove_data()
    if version > 1:
        outputs |= {
            "delayed": build_model(outcome="entry, rfstime, status").fit(**bootstrap),
            "interval": build_model(outcome="before, after, type='interval2'").fit(**bootstrap),
            "cure": build_model(cure="arm").fit(**bootstrap),
        }
    if version > 2:
        outputs |= {
            dist: build_model().fit(dist=dist, **bootstrap) for dist in ("weibull", "gengamma")
        }
    return outputs


def compute_outputs(name, results):
    """Return what a user would read from a fit, by name."""
    times = np.array([0, 300, 1500, 4000]) / (365 if name == "identity" else 1)
    prediction = results.get_prediction(NEW)
    outputs = {
        "params": results.params,
        "bse": results.bse,
        "limits": results.conf_int(),
        "facts": [results.nobs, results.n_events, results.edf, results.gacv],
        "medians": prediction.summary_frame(),
    }
    for given in (None, times[1]):
        outputs[f"survival given {given}"] = prediction.survival(times, given=given)
        outputs[f"quantile given {given}"] = prediction.quantile([0.01, 0.9], given=given)
        outputs[f"rmst given {given}"] = prediction.rmst(times, given=given)
    if len(results.smooths):
        outputs["tests"] = results.smooths[["edf", "p_no_effect", "p_linear"]]
        outputs["curve"] = results.smooth_frame()[["effect", "ci_lower", "band_upper"]].iloc[::97]
    if name != "remove_data":
        outputs["residuals"] = results.residuals().iloc[::20]
        outputs["concordance"] = results.concordance()
    if name not in ("remove_data", "interval"):
        # At an event time, rounding would decide on which side of its own step a row falls.
        outputs["brier"] = results.brier_score(times=1.001 * times[1:3])
    if name == "dispersion":
        outputs["spread"] = results.spread_ratios()
    if name in ("default", "dispersion", "weibull", "gengamma"):
        outputs["time ratios at a quantile"] = results.time_ratios(quantile=0.25)
        outputs["term tests"] = results.test_terms()
    if name == "pls":
        outputs["scores"] = results.scores.iloc[::20]
    return {key: np.asarray(values, dtype=float).tolist() for key, values in outputs.items()}


def save_to_bytes(results):
    file = io.BytesIO()
    results.save(file)
    return file.getvalue()


if __name__ == "__main__":
    probe = zipfile.ZipFile(io.BytesIO(save_to_bytes(build_model().fit(cov_type="none"))))
    version = json.loads(probe.read("state.json"))["version"]
    with tarfile.open(HERE / f"version{version}.tar.xz", "w:xz") as bundle:
        for name, results in fit_examples(version).items():
            expected = json.dumps(compute_outputs(name, results)).encode()
            parts = {
                "fit": save_to_bytes(results),
                "pickle": pickle.dumps(results),
                "json": expected,
            }
            for kind, content in parts.items():
                member = tarfile.TarInfo(f"{name}.{kind}")
                member.size = len(content)
                bundle.addfile(member, io.BytesIO(content))
