"""Which view serves each form on each kind of scenario."""

from polar_env.envs.forms.compact import CompactView
from polar_env.envs.forms.per_user import PerUserView
from polar_env.envs.forms.view import FullView, View
from polar_env.errors import choose
from polar_env.model.scenario import Scenario, ScenarioLike

ONE_STEP_VIEWS: dict[str, type[View]] = {"full": FullView, "compact": CompactView, "per-user": PerUserView}


def view_class(form: str, scenario: ScenarioLike) -> type[View]:
    """The view of the "full", "compact" or "per-user" form, if that form handles the scenario.

    Example:
        >>> view_class("compact", "indoor").spaces("indoor")[1].shape
        (8,)
    """
    scenario, view = Scenario.load(scenario), choose("form", form, ONE_STEP_VIEWS)
    if view is CompactView and scenario.sequential:
        # The search expands this form's prices. It is the one import of a solver that the import contract allows.
        from agents.rl.prices import PriceView

        view = PriceView
    view.require(scenario)
    return view
