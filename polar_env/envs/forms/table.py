"""Which view serves each form on each kind of scenario."""

from pkgutil import resolve_name

from polar_env.envs.forms.view import View
from polar_env.errors import choose
from polar_env.model.scenario import Scenario, ScenarioLike

ONE_STEP_VIEWS = {
    "full": "polar_env.envs.forms.view:FullView",
    "compact": "polar_env.envs.forms.compact:CompactView",
    "per-user": "polar_env.envs.forms.per_user:PerUserView",
}
# Prices need the search, which is a solver. So that view is an entry point, as an env is to Gymnasium.
SEQUENTIAL_VIEWS = ONE_STEP_VIEWS | {"compact": "agents.rl.prices:PriceView"}


def view_class(form: str, scenario: ScenarioLike) -> type[View]:
    """The view of the "full", "compact" or "per-user" form.

    Example:
        >>> view_class("compact", "indoor").spaces("indoor")[1].shape
        (8,)
    """
    views = SEQUENTIAL_VIEWS if Scenario.load(scenario).sequential else ONE_STEP_VIEWS
    return resolve_name(choose("form", form, views))
