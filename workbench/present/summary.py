"""What a demo showed, in a few lines for its last screen, and as a page to send round."""

from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from workbench import storage
from workbench.present.answer import READING_WORDS_A_SECOND, Answer, Flaw, day_and_time, seconds, times
from workbench.runtimes.events import split_thinking
from workbench.text import sanitize


@dataclass(frozen=True)
class Figure:
    value: str
    caption: str


@dataclass(frozen=True)
class Summary:
    device_name: str
    model_name: str
    answers: tuple[Answer, ...]
    """Those of the setup itself, in the order that they were given. There is at least one."""
    comparisons: tuple[str, ...] = ()

    @property
    def simulated(self) -> bool:
        return any(answer.simulated for answer in self.answers)

    @property
    def measured(self) -> Answer:
        """The answer that the figures are of: the longest, and a sound, live one if there is any."""
        return max(self.answers, key=lambda each: (not each.flaw, not each.recorded_at, len(each.text)))

    @property
    def headline(self) -> str:
        device = "this device" if self.device_name == "This device" else f"the {self.device_name}"
        return f"{self.model_name} ran on {f'a simulation of {device}' if self.simulated else f'{device} itself'}"

    @property
    def figures(self) -> list[Figure]:
        answer, figures = self.measured, []
        if not answer.simulated and answer.flaw is not Flaw.GARBLED:
            if ratio := answer.times_reading_speed:
                figures.append(Figure(times(ratio), "reading speed"))
            elif answer.decode_tps:
                figures.append(Figure(f"{answer.decode_tps:.0f}", "tokens a second"))
            if answer.first_token_seconds:
                figures.append(Figure(seconds(answer.first_token_seconds), "seconds to start"))
        return [*figures, Figure(answer.processor, "on the device")] if answer.processor else figures

    @property
    def method(self) -> str:
        answer = self.measured
        if answer.simulated:
            return "Simulated device: nothing was measured."
        when = f"in a rehearsal on {day_and_time(answer.recorded_at)}" if answer.recorded_at else "live"
        speed = f": {answer.tokens} tokens at {answer.decode_tps:.1f} a second" if answer.decode_tps else ""
        reading = f"Reading speed is taken as {READING_WORDS_A_SECOND * 60} words a minute."
        return f"Measured {when}, on the longest answer{speed}. {reading}"


def page(summary: Summary, now: datetime) -> str:
    """One HTML file that needs no other, and runs and fetches nothing."""
    import jinja2  # Slow to load, and only saving needs it.
    from markupsafe import Markup

    from workbench.markdown import to_html

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(storage.asset("report")), autoescape=True, undefined=jinja2.StrictUndefined
    )
    # to_html escapes whatever the model wrote.
    templates.filters["answer"] = lambda text: Markup(to_html(split_thinking(text).answer))
    templates.filters["day_and_time"] = day_and_time
    return sanitize(templates.get_template("demo.html").render(summary=summary, now=now))


def save_page(summary: Summary, folder: Path) -> Path:
    """Write the page under a new name, so that no file is replaced."""
    now = datetime.now().astimezone()
    names = (f"demo-{now:%Y-%m-%d}{f'-{number}' if number > 1 else ''}.html" for number in count(1))
    path = next(folder / name for name in names if not (folder / name).exists())
    storage.write_whole(path, page(summary, now).encode())
    return path
