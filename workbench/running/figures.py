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


def speed(tokens_per_second: float | None) -> str:
    return f"{tokens_per_second:,.1f} tokens/s" if tokens_per_second else ""


def temperature(degrees: float | None, throttled: bool | None = None) -> str:
    parts = [f"{degrees:.0f} °C" if degrees else "", "throttled" if throttled else ""]
    return ", ".join(filter(None, parts))
