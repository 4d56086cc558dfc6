"""The auxiliary loss of DIHN and DIAN: was an item with the trigger's attribute clicked?"""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from afterclick.models.base import share_attribute
from afterclick.models.batch import Batch


def intent_loss(logits: Tensor, batch: Batch) -> Tensor:
    """R logits. A request without a trigger has no such click."""
    similar = share_attribute(batch.trigger.unsqueeze(1), batch.candidates)
    return binary_cross_entropy_with_logits(logits, (batch.clicked * similar).amax(1))
