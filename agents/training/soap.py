"""SOAP: Adam in the eigenbasis of each weight matrix's gradient covariance.

After Vyas and others, "SOAP: Improving and Stabilizing Shampoo using Adam" (arXiv 2409.11321).
It needs far fewer steps than Adam where a few directions hold most of the gradient's noise.
"""

from collections.abc import Iterable

import torch

BETAS, REFRESH_EVERY, LONGEST_SIDE = (0.95, 0.99), 10, 1024


class Soap(torch.optim.Optimizer):
    """A parameter is taken as a matrix, its first axis against the rest. A side above 1024 is left unrotated."""

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float = 1e-3) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    gradient = torch.view_as_real(parameter.grad) if parameter.is_complex() else parameter.grad
                    update = self._update(self.state[parameter], torch.atleast_1d(gradient)[..., None].flatten(1))
                    update = update.reshape(gradient.shape)
                    parameter -= group["lr"] * (torch.view_as_complex(update) if parameter.is_complex() else update)

    def _update(self, state: dict[str, torch.Tensor], gradient: torch.Tensor) -> torch.Tensor:
        if not state:
            state |= {"step": torch.zeros(()), "mean": 0 * gradient, "square": 0 * gradient}
        step, sides = int(state["step"].add_(1)), {}
        for side, matrix in (("rows", gradient), ("columns", gradient.T)):
            if 1 < len(matrix) <= LONGEST_SIDE:
                covariance = matrix @ matrix.T
                state[side] = state.get(side, covariance).lerp(covariance, max(1 - BETAS[1], 1 / step))
                if step % REFRESH_EVERY == 1:
                    basis = torch.linalg.eigh(state[side].double()).eigenvectors
                    state[f"{side}_basis"] = basis.to(matrix.dtype).contiguous()  # As it would be after resuming.
                sides[side] = state[f"{side}_basis"]

        def rotated(x: torch.Tensor, back: bool = False) -> torch.Tensor:
            if "rows" in sides:
                x = (sides["rows"] if back else sides["rows"].T) @ x
            return x @ (sides["columns"].T if back else sides["columns"]) if "columns" in sides else x

        state["mean"].lerp_(gradient, 1 - BETAS[0])
        state["square"].lerp_(rotated(gradient).square(), max(1 - BETAS[1], 1 / step))
        size = state["square"].sqrt()
        return rotated((rotated(state["mean"]) / (size + 1e-4 * size.max() + 1e-12)).clamp(-1, 1), back=True)
