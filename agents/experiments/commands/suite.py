"""`polar-swipt suite`."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from pydantic.fields import FieldInfo

from agents.experiments.suite.run import SuiteOptions, run_options
from agents.experiments.suite.tasks import task_names
from agents.registry import recipe_classes
from polar_env.settings import Settings
from polar_env.storage import fingerprint


class SuiteCommand(SuiteOptions):
    """The flags of `suite`."""

    groups: ClassVar[dict[str, tuple[type[Settings], ...]]] = {"recipe": recipe_classes()}

    @classmethod
    def group_fields(cls, group: str) -> Mapping[str, FieldInfo]:
        """The episodes' seed is fixed, and those of training are `train_seeds`."""
        return {name: field for name, field in super().group_fields(group).items() if name != "seed"}


def run(options: SuiteCommand) -> int:
    """Run or redraw the suite, and return the exit status."""
    if not options.out and not options.redraw:
        settings = options.sweep().model_dump(mode="json", exclude_defaults=True, exclude={"timeout"})
        options = options.replace(
            out=Path("results", f"suite-{fingerprint([settings, task_names(options.tasks)])[:8]}")
        )
    statuses = {row["status"] for row in run_options(options)}
    return "failed" in statuses or statuses == {"skipped"}
