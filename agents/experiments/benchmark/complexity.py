"""The table of complexity: each agent's parameters, and its milliseconds a decision."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from polar_env.evaluation.formatting import significant
from polar_env.evaluation.latex import caption_file, tabular
from polar_env.evaluation.summary import Row

ALONE, BATCHED = ", alone", ", in a batch"
"""How the names of an agent's two cases end."""


def parameters_used(decide: Callable[[], object]) -> int | None:
    """The real numbers in the torch modules that a decision runs, so not a critic's. None if it runs no module."""
    if "torch" not in sys.modules:
        return None
    from torch.nn.modules.module import register_module_forward_pre_hook

    modules: dict[int, Any] = {}
    with register_module_forward_pre_hook(lambda module, _: modules.update({id(module): module})):
        decide()
    tensors = {tensor for module in modules.values() for tensor in module.parameters()}
    return sum(tensor.numel() * (1 + tensor.is_complex()) for tensor in tensors) if modules else None


def complexity_files(rows: Iterable[Row], device: str, threads: int) -> dict[str, bytes]:
    """`complexity.tex` and its caption, from the rows of `benchmark.csv`; nothing, if they time no decisions."""
    cases = {(row["size"], row["case"]): row for row in rows}
    sizes: dict[str, list[list[str]]] = {}
    for (size, case), alone in cases.items():
        if case.endswith(ALONE):
            batch = cases.get((size, (name := case.removesuffix(ALONE)) + BATCHED))
            count = "–" if alone["parameters"] is None else f"{alone['parameters']:,}"
            batched = [significant(1e3 * batch["item_s"]), f"{batch['items']:,}"] if batch else ["–", "–"]
            sizes.setdefault(size, []).append([name, count, significant(1e3 * alone["item_s"]), *batched])
    body = [line for size, lines in sizes.items() for line in [[size]] * (len(sizes) > 1) + lines]
    table = tabular([["Agent", "Parameters", "Alone (ms)", "In a batch (ms)", "Batch size"]], body)
    machine = f"{threads} CPU thread{'s' * (threads > 1)}" + f", and {device} for the networks" * (device != "cpu")
    caption = caption_file("complexity", f"Parameters and time per decision, with {machine}")
    return {"complexity.tex": table} | caption if sizes else {}
