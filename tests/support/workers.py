"""What tests run inside training workers, which must be able to import it."""

import os
import signal
from pathlib import Path
from unittest import mock

import safetensors.torch
import torch
import torch.distributed as dist

from afterclick.models.base import Embedded, Prediction
from afterclick.models.config import ModelConfig
from afterclick.models.din import DIN
from afterclick.models.inputs import ATTRIBUTE, UNKNOWN
from afterclick.models.registry import build_model
from afterclick.training.config import TrainConfig
from afterclick.training.learner import Learner, Pass
from afterclick.training.process_group import ProcessGroup
from tests.support.batches import SIZES, random_batch

BATCH_SIZE = 32


def network_without_noise() -> torch.nn.Module:
    torch.manual_seed(0)
    return build_model(ModelConfig(name="din", dpsa=True, dropout=0, id_dropout=0), SIZES)


def uneven_steps(rank: int) -> list[list[Pass]]:
    """The second worker has smaller batches, and none at all in the last step."""
    torch.manual_seed(rank + 1)
    batches = [random_batch(requests=5 if rank else 12) for _ in range(3 if rank else 4)]
    return [[(batch, int(batch.candidate_mask.sum()))] for batch in batches] + [[]] * rank


def work(rank: int, folder: Path, backend: str) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    dist.init_process_group(backend, init_method=(folder / "meeting").as_uri(), rank=rank, world_size=2)
    config = TrainConfig(batch_size=BATCH_SIZE)
    learner = Learner(network_without_noise(), config, device, ProcessGroup.current())
    with (
        mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce,
        mock.patch.object(dist, "all_gather", wraps=dist.all_gather) as all_gather,
    ):
        for passes in uneven_steps(rank):
            learner.step(passes)
    # Gloo would accept a sparse tensor, but NCCL would not.
    sent = [call.args[-1] for call in all_reduce.call_args_list + all_gather.call_args_list]
    assert sent and not any(tensor.is_sparse for tensor in sent)
    weights = {name: weight.cpu().clone() for name, weight in learner.network.state_dict().items()}
    safetensors.torch.save_file(weights, folder / f"{rank}.safetensors")
    dist.destroy_process_group()


class DiesOnce(DIN):
    """The first worker notes its process id at each training pass, and dies at the first checkpoint."""

    def predict(self, x: Embedded) -> Prediction:
        if self.training and dist.get_rank() == 0:
            out = Path(os.environ["MORTAL_RUN"])
            with (out / "passes").open("a") as file:
                print(os.getpid(), file=file)
            first_life = len(set((out / "passes").read_text().split())) == 1
            if first_life and (out / "scratch" / "checkpoint.safetensors").exists():
                os.kill(os.getpid(), signal.SIGKILL)
        return super().predict(x)


class FailsOnUnknownItems(DIN):
    exportable = False

    def predict(self, x: Embedded) -> Prediction:
        if (x.batch.candidates[..., ATTRIBUTE] == UNKNOWN).any():
            raise KeyError("category")
        return super().predict(x)


class BranchesOnLength(DIN):
    """It exports without complaint, with the branch that the example took."""

    exportable = True

    def predict(self, x: Embedded) -> Prediction:
        return Prediction(click=super().predict(x).click + (1 if x.history.shape[1] > 8 else 0))
