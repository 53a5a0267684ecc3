"""`serve` on a thread, with the openai client aimed at it."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import openai

from workbench.errors import Cancelled
from workbench.job import Job
from workbench.running.serve import serve
from workbench.runtimes.events import ignore


@contextmanager
def serving(device, setup, listener=ignore):
    """Yields the client, and the future of what `serve` returns."""
    job, ready = Job(), Future()
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(serve, device, setup, 0, job, listener, lambda url, _: ready.set_result(url))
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
