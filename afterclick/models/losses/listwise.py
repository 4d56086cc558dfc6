"""The loss over a retrieved list: a softmax in which each candidate stands for several that were left out."""

from torch import Tensor


def list_losses(logits: Tensor, wanted: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """R×N logits, labels and weights to each list's cross-entropy, and the logarithm of its total odds.

    Both are 0 for a request whose weights are, since that is no list.
    """
    is_list, targets = weights[:, 0] > 0, wanted * weights
    log_total = (logits.float() + weights.clamp(min=1e-30).log()).logsumexp(1) * is_list
    return log_total - (logits * targets).sum(1) / targets.sum(1).clamp(min=1), log_total
