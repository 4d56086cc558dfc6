import subprocess
import sys
import threading

import pytest
import safetensors.torch
import torch

from afterclick.models.config import MODELS
from afterclick.training.config import TrainConfig
from afterclick.training.device import ahead, staged
from afterclick.training.learner import Learner
from tests.support.batches import random_batch, take_requests
from tests.support.networks import lively_model
from tests.support.workers import BATCH_SIZE, network_without_noise, uneven_steps, work

CUDA = torch.device("cuda")


def needs_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} GPU(s)")


def weights_of_two_workers(folder, backend):
    torch.multiprocessing.spawn(work, args=(folder, backend), nprocs=2)
    return [safetensors.torch.load_file(folder / f"{rank}.safetensors") for rank in range(2)]


def test_two_workers_reach_the_weights_of_one_on_the_same_batches(tmp_path):
    first, second = weights_of_two_workers(tmp_path, "gloo")
    alone = Learner(network_without_noise(), TrainConfig(batch_size=2 * BATCH_SIZE))
    for mine, yours in zip(uneven_steps(0), uneven_steps(1), strict=True):
        alone.step(mine + yours)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, dict(alone.network.state_dict()), atol=1e-4, rtol=0)


def test_a_step_is_the_same_however_it_is_cut_into_passes():
    torch.manual_seed(0)
    batch = random_batch()
    pieces = [take_requests(batch, rows) for rows in (slice(1), slice(1, None))]
    whole, cut = (Learner(network_without_noise(), TrainConfig(batch_size=BATCH_SIZE)) for _ in range(2))
    for learner, batches in ((whole, [batch]), (cut, pieces)):
        learner.step([(each, int(each.candidate_mask.sum())) for each in batches])
    first_moments = [learner.tensors()["moment.0"] for learner in (whole, cut)]
    torch.testing.assert_close(*first_moments)


@pytest.mark.parametrize("averaging", [0, 1])
def test_averaging_runs_from_the_last_weights_to_the_mean_of_all(averaging):
    learner, seen = Learner(network_without_noise(), TrainConfig(averaging=averaging)), []
    for passes in uneven_steps(0):
        learner.step(passes)
        seen.append(torch.nn.utils.parameters_to_vector(learner.network.parameters()))
    expected = torch.stack(seen).mean(0) if averaging else seen[-1]
    torch.testing.assert_close(torch.nn.utils.parameters_to_vector(learner.averaged().parameters()), expected)


def test_a_step_on_a_device_reads_no_value_back():
    """The meta device has shapes but no values, so whatever would wait for a GPU fails on it."""
    learner = Learner(network_without_noise(), TrainConfig(), torch.device("meta"))
    learner.step([(random_batch(), 30)])
    assert learner.steps == 1


def test_batches_are_prepared_in_order_on_another_thread():
    prepared = list(ahead(lambda n: (n, threading.current_thread()), iter(range(10))))
    assert [n for n, _ in prepared] == list(range(10))
    assert threading.current_thread() not in {thread for _, thread in prepared}


def test_an_error_in_preparing_a_batch_reaches_the_loop():
    with pytest.raises(ZeroDivisionError):
        list(ahead(lambda n: 1 / n, iter([2, 1, 0, 1])))


def test_the_loop_imports_without_the_rest_of_the_stack():
    blocked = ["ray", "feast", "pydantic", "kfp", "duckdb", "sqlalchemy", "sklearn"]
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import afterclick.training.fit"
    subprocess.run([sys.executable, "-c", code], check=True)


@needs_gpus(1)
@pytest.mark.parametrize("name", MODELS)
def test_a_step_on_a_gpu_never_synchronises(name):
    learner = Learner(lively_model(f"{name}+dpsa"), TrainConfig(), CUDA)
    passes = [(staged(random_batch(), CUDA), 30)]
    learner.step(passes)
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.step(passes)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.take_means()["train_loss"] > 0


@needs_gpus(2)
def test_two_gpus_stay_in_step_over_nccl(tmp_path):
    first, second = weights_of_two_workers(tmp_path, "nccl")
    torch.testing.assert_close(first, second, atol=1e-4, rtol=0)
