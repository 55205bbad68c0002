"""The bootstrap and cross-validation on a real Dask cluster on loopback."""

import json
import subprocess
import sys

import pytest

# Runs in a subprocess, since a cluster changes logging and warning state.
SCRIPT = """
import json, os, threading, time
from dask.distributed import Client, LocalCluster
from joblib import parallel_config
from smaftsvm import PLSAFT, SemiparamAFT, compare_models, datasets

def collect_values(results):
    return [*results.params, *results.bse, *results.tuning["score"]]

def stop_busy_worker(client, lost):
    while not lost:
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        if busy:
            lost.append(busy[0])
            client.run(os._exit, 1, workers=busy[:1], on_error="ignore")
        time.sleep(0.005)

if __name__ == "__main__":
    formula = "Surv(time, status) ~ x + s(z)"
    small = SemiparamAFT.from_formula(formula, datasets.simulate_study(150))
    large = SemiparamAFT.from_formula(formula, datasets.simulate_study(20_000))
    wide = PLSAFT.from_formula(
        "Surv(time, status) ~ .",
        datasets.simulate_huang_harrington(p=25).training.drop(columns="median"),
    )
    plain = small.fit()
    runs = [
        lambda: collect_values(small.fit(criterion="cv")),
        lambda: collect_values(wide.fit()),
        lambda: [*plain.calibration(1.5, folds=4).predicted, *compare_models([plain]).brier],
        lambda: collect_values(large.fit(censoring="buckley-james", cov_type="full-bootstrap")),
    ]
    serial = [run() for run in runs]
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        with parallel_config(backend="dask"):
            distributed = [run() for run in runs[:-1]]
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
            lost = []
            threading.Thread(target=stop_busy_worker, args=(client, lost), daemon=True).start()
            distributed.append(runs[-1]())
    done = sum(done.values())
    print(json.dumps(dict(serial=serial, distributed=distributed, done=done, lost=lost)))
"""


def test_a_cluster_gives_the_serial_numbers_even_when_a_worker_is_lost(tmp_path):
    pytest.importorskip("dask.distributed")
    script = tmp_path / "on_cluster.py"
    script.write_text(SCRIPT)
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    assert report["done"] > 10
    assert len(report["lost"]) == 1
    assert report["distributed"] == report["serial"]
