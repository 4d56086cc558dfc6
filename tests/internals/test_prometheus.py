import os
import subprocess
import sys


def test_a_replicas_counters_stay_out_of_shared_files(tmp_path):
    script = "from afterclick.serving.metrics import ReplicaMetrics; ReplicaMetrics('one').count_degraded()"
    variables = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}  # as Feast leaves it
    subprocess.run([sys.executable, "-c", script], env=variables, check=True)

    assert list(tmp_path.iterdir()) == []
