"""The routes from a bare device to tokens, and which of them a bring-up is on."""

from dataclasses import replace

from workbench.artifacts.kinds import Elf, Role
from workbench.bringup.steps import Action, Checklist, State, Step
from workbench.errors import BadInput
from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import Status
from workbench.planning.inputs import PlanInputs
from workbench.runtimes.registry import RUNTIMES, runtime_for
from workbench.runtimes.runtime import Route, Runtime
from workbench.setups.location import HubModel, Release
from workbench.setups.setup import Backend, Setup
from workbench.text import nearest


def routes_for(facts: Facts) -> list[Route]:
    """Every runtime's routes, best first. Those that the device rules out come last."""
    routes = [route for runtime in RUNTIMES for route in runtime.routes(facts)]
    return sorted(routes, key=lambda route: not is_open(route))


def key_of(route: Route) -> str:
    """Name a route as `bringup --route` does, such as "llama.cpp-cpu"."""
    return f"{route.runtime.name.lower()}-{route.backend}"


def is_open(route: Route) -> bool:
    return route.verdict.status is not Status.WILL_NOT


def describe(route: Route) -> str:
    """Say what a route costs, or why the device rules it out."""
    return route.cost if is_open(route) else f"Not on this device. {route.verdict.reason.rstrip('.')}."


def route_step(checklist: Checklist) -> Step | None:
    """Present the choice of route as a step, for the top of the app's list."""
    if not checklist.route:
        return None

    def mark(route: Route) -> str:
        return "●" if route == checklist.route else "○" if is_open(route) else "✗"

    return Step(
        key="route",
        title="Route",
        state=State.TO_DO if checklist.undecided else State.DONE,
        summary=checklist.route.title,
        explanation="The ways to first tokens on this device, best first. The steps follow the one marked ●.",
        details=tuple(f"{mark(each)} {each.title}\n{describe(each)}" for each in checklist.routes),
        action=Action("route", "Choose a route…"),
    )


def named(routes: list[Route], typed: str) -> Route:
    """Find a route by its key, its runtime or its backend. Raises BadInput if there is none that can work."""
    word = typed.strip().lower()
    route = next((each for each in routes if word in (key_of(each), each.runtime.name.lower(), each.backend)), None)
    if route is None:
        raise BadInput(f"There is no route {typed}", nearest(word, (key_of(each) for each in routes if is_open(each))))
    if not is_open(route):
        others = ", ".join(key_of(each) for each in routes if is_open(each))
        raise BadInput(f"{route.title} will not work here: {route.verdict.reason}", f"Choose from: {others}.")
    return route


def runtime_of(setup: Setup, inputs: PlanInputs | None) -> Runtime | None:
    """The runtime that a setup's runtime folder, or else its model, belongs to."""
    if isinstance(setup.runtime, Release) or (isinstance(setup.model, HubModel) and not setup.runtime):
        return next(runtime for runtime in RUNTIMES if runtime.publisher())
    if inputs is None:
        return None
    kind = getattr(inputs.model, "kind", None)
    return runtime_for(inputs) or next((runtime for runtime in RUNTIMES if kind in runtime.model_kinds), None)


def current(routes: list[Route], setup: Setup, inputs: PlanInputs | None, chosen: str | None) -> Route:
    """The route that the setup's files are for. Failing that, the one that was chosen, or the best."""
    if runtime := runtime_of(setup, inputs):
        own = [route for route in routes if route.runtime is runtime]
        if setup.backend is Backend.AUTO and own and (is_open(own[0]) or runtime.comes_with_sdk):
            return own[0]
        backend = Backend.CPU if setup.backend is Backend.AUTO else setup.backend
        if own:
            other = replace(own[0], backend=backend, title=f"{runtime} on {backend}", uses_qnn=False, get_model=None)
            return next((route for route in own if route.backend is backend), other)
    if route := next((route for route in routes if key_of(route) == chosen), None):
        return route
    given = inputs.library_index.given if inputs else ()
    # Someone who brings a QNN SDK has come for the NPU.
    has_qnn = any(isinstance(found, Elf) and found.role is Role.QNN_BACKEND for found in given)
    fitting = (route for route in routes if is_open(route) and setup.backend in (Backend.AUTO, route.backend))
    return next((route for route in fitting if route.uses_qnn or not has_qnn), routes[0])
