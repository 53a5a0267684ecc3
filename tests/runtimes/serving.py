"""`serve` on a thread, with the openai client aimed at it."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress

import openai

from workbench.errors import Cancelled
from workbench.job import Job
from workbench.running.model import LoadedModel
from workbench.running.serve import Serving, serve
from workbench.runtimes.events import ignore


@contextmanager
def serving(device, setup, on_event=ignore, model=None, origins=()):
    """Yields the client, and the future of what `serve` returns."""
    job, ready = Job(), Future()

    def hear(event):
        on_event(event)
        if isinstance(event, Serving) and not ready.done():
            ready.set_result(event.url)

    with closing(model or LoadedModel(device, setup)) as model, ThreadPoolExecutor(1) as pool:
        served = pool.submit(serve, model, 0, job, hear, origins)
        try:
            wait([ready, served], return_when="FIRST_COMPLETED")
            assert ready.done(), served.result()
            http = openai.DefaultHttpxClient(trust_env=False)
            with openai.OpenAI(base_url=ready.result(), api_key="none", max_retries=0, http_client=http) as client:
                yield client, served
        finally:
            job.cancel()
            with suppress(Cancelled):
                served.exception()


def user(text):
    return [{"role": "user", "content": text}]
