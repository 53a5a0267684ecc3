"""The wording of a run's figures, which the command line, the app and reports share."""

from workbench.runtimes.events import Outcome
from workbench.text import counted, duration, size


def run_figures(outcome: Outcome, with_counts: bool = False) -> dict[str, str]:
    """Each figure of a run by its label, in the order to show them. One that was not measured is ""."""

    def speed_of(per_second: float | None, tokens: int | None) -> str:
        count = f" ({counted(tokens, 'token')})" if with_counts and per_second and tokens else ""
        return speed(per_second) + count

    return {
        "ran on": str(outcome.placement or ""),
        "first token": duration(outcome.first_token_seconds) if outcome.first_token_seconds else "",
        "prefill": speed_of(outcome.prefill_tps, outcome.prompt_tokens),
        "decode": speed_of(outcome.decode_tps, outcome.generated_tokens),
        "peak RAM": size(outcome.peak_memory) if outcome.peak_memory else "",
        "temperature": temperature(outcome.temperature, outcome.throttled),
    }


def where_it_runs(loaded: Outcome) -> str:
    """A sentence on where a loaded model's weights are. Only the runtime's own log is taken as proof."""
    name, placement = loaded.plan.setup.model_name, loaded.placement
    if placement:
        shares = f" ({placement} of its weights)" if getattr(placement, placement.largest) < 1 else ""
        return f"{name} is running on the {placement.largest.upper()}{shares}."
    if loaded.load_seconds is None:
        return f"{name} is loaded anew for each answer, since this runtime has no server."
    return f"{name} is running, but its log does not show on which processor."


def answer_summary(outcome: Outcome) -> str:
    """The line under an answer in a chat, such as "NPU · 23.1 tokens/s · first token 310 ms · 120 tokens"."""
    parts = (
        "SIMULATED" if outcome.simulated else "",
        outcome.placement.largest.upper() if outcome.placement else "",
        speed(outcome.decode_tps),
        f"first token {duration(outcome.first_token_seconds)}" if outcome.first_token_seconds else "",
        counted(outcome.generated_tokens, "token") if outcome.generated_tokens else "",
        "stopped" if outcome.stopped else "at its limit" if outcome.cut_short else "",
    )
    return " · ".join(filter(None, parts))


def speed(tokens_per_second: float | None) -> str:
    return f"{tokens_per_second:,.1f} tokens/s" if tokens_per_second else ""


def temperature(degrees: float | None, throttled: bool | None = None) -> str:
    parts = [f"{degrees:.0f} °C" if degrees else "", "throttled" if throttled else ""]
    return ", ".join(filter(None, parts))
