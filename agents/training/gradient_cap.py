"""A cap on each draw's gradient, for networks through which a few draws' gradients explode."""

from torch import Tensor


def capped(x: Tensor, times_median: float = 5.0) -> Tensor:
    """`x` [n, ...] itself. On the way back, no draw's gradient is more than so many times the batch's median.

    Examples:
        >>> import torch
        >>> x = torch.ones(3, requires_grad=True)
        >>> (capped(x) * torch.tensor([1, 2, 1e6])).sum().backward()
        >>> x.grad.round()
        tensor([ 1.,  2., 10.])
    """

    def cap(gradient: Tensor) -> Tensor:
        rows = gradient.reshape(len(gradient), -1).nan_to_num(0.0, 0.0, 0.0)
        sizes = rows.norm(dim=1, keepdim=True)
        most = times_median * sizes.where(sizes > 0, float("nan")).nanmedian().nan_to_num()
        return (rows * (most / sizes).where(sizes > most, 1.0)).view_as(gradient)

    x = x.view_as(x)
    if x.requires_grad:
        x.register_hook(cap)
    return x
