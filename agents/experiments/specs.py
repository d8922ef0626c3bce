"""How the command line names an agent: `rzf`, `gnn,checkpoint=run`, `file.py:name`, `module:name` or `designs.mat`."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agents.experiments.policies import PolicyNotFound, import_policy
from agents.experiments.spec_syntax import joined, spec_word, split
from agents.registry import AGENTS, is_network, make
from agents.training.checkpoint import checkpoint_under
from polar_env import Agent, InputError, Scenario
from polar_env.errors import choose, unknown
from polar_env.evaluation.design_files import SUFFIXES

__all__ = ["Spec", "parse_specs", "spec_word"]


class Spec(NamedTuple):
    """An agent as the command line names it.

    >>> Spec.parse("Multistart,effort=4,label=slow")
    Spec(target='multistart', options={'effort': '4'}, label='slow')
    """

    target: str
    """A built-in agent's name, where a user's policy is, or a file of designs."""
    options: dict[str, str]
    label: str

    @classmethod
    def parse(cls, text: str, folder: Path = Path()) -> "Spec":
        """Read `target,key=value,…`, whose relative paths lie in `folder`. A last `label=` names it in the results."""
        target, options, written, label = split(text, folder)
        spec = cls(target, options, label)
        if spec.is_designs and options:
            raise InputError(
                f"a file of designs takes no option but label=, and {target} is given {next(iter(options))}"
            )
        if not spec.is_policy and not spec.is_designs:
            if target.endswith(".py"):
                raise InputError(f"name the class or function in {target}, as in {spec_word(f'{target}:Policy')}")
            choose("agent", target, AGENTS)
            target = target.strip().lower()
        return cls(target, options, label or target + written)

    @property
    def is_designs(self) -> bool:
        return self.target.lower().endswith(SUFFIXES)

    @property
    def is_policy(self) -> bool:
        return ":" in self.target and not self.is_designs

    @property
    def source(self) -> str:
        """A policy's file or module."""
        return self.target.rpartition(":")[0]

    @property
    def is_file(self) -> bool:
        return self.source.lower().endswith(".py")

    def under(self, folder: Path) -> "Spec":
        """With its files taken from `folder`. A policy's own `checkpoint` stays unless it is there."""
        spec, checkpoint = self, self.options.get("checkpoint")
        if self.is_file or self.is_designs:
            spec = self._replace(target=str(folder / Path(self.target).expanduser()))
        if "training_file" in self.options and not self.is_policy:
            moved = str(folder / Path(self.options["training_file"]).expanduser())
            spec = spec._replace(options=self.options | {"training_file": moved})
        if checkpoint is None or (self.is_policy and not (folder / checkpoint).exists()):
            return spec
        moved = str(folder.absolute() / checkpoint) if self.is_policy else checkpoint_under(checkpoint, folder)
        return spec._replace(options=self.options | {"checkpoint": moved})

    def text(self) -> str:
        """What `parse` reads back."""
        return f"{joined(self.target, self.options)},label={self.label}"

    def load_target(self) -> Any:
        """Import the class or function of a user's policy."""
        module, name = import_policy(self.source, self.is_file), self.target.rpartition(":")[2]
        if not hasattr(module, name):
            raise PolicyNotFound(f"{self.source}: {unknown('name', name, vars(module))}")
        return getattr(module, name)

    def build(
        self, scenario: Scenario, seed: int, device: str, threads: int = 1
    ) -> Agent | Callable[[Scenario], Agent] | Path:
        """What `evaluate` takes, made in this process. It calls a policy's factory, and reports what that raises."""
        if self.is_designs:
            return Path(self.target).expanduser()
        try:
            found: Any = self.load_target() if self.is_policy else self.target
        except PolicyNotFound:
            raise
        except (Exception, SystemExit) as error:
            return partial(_raise, error)
        if not self.is_policy or is_network(found):
            return make(found, scenario, **{"seed": seed, "device": device, "threads": threads} | self.options)
        return partial(found, **self.options) if self.options else found


def parse_specs(
    texts: Iterable[str], reference: str | None = None, pool: bool = False
) -> tuple[list[Spec], str | None]:
    """The agents, with the reference added if it is not among them, and the reference's label.

    With `pool`, those of one class that share a label are training runs of one agent.

    >>> specs, reference = parse_specs(["rzf"], "multistart,label=best")
    >>> [spec.label for spec in specs], reference
    (['rzf', 'best'], 'best')
    """
    specs = [Spec.parse(text) for text in texts]
    for index, spec in enumerate(specs):
        for other in (other for other in specs[:index] if other.label == spec.label):
            same = (other.target, other.options) == (spec.target, spec.options)
            if same or not pool or _kind(other) != _kind(spec):
                raise InputError(f"the agent {spec.label!r} is named twice; give one a label, as in rzf,label=again")
    labels = [spec.label for spec in specs]
    if reference is None or reference in labels:
        return specs, reference
    extra = Spec.parse(reference)
    return specs if extra.label in labels else [*specs, extra], extra.label


def _kind(spec: Spec) -> str:
    return "designs" if spec.is_designs else spec.target.rpartition(":")[2]


def _raise(error: BaseException, scenario: Scenario) -> Agent:
    raise error
