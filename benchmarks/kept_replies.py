"""Ask the embedded model each question once, and keep its reply in a recordings file."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from causeval.providers.local import LocalProvider
from causeval.providers.recordings import FixtureProvider, Recorder


@contextmanager
def keeping_replies(pattern):
    """Gives a list that gathers each request with its reply. With several models, put {model} in the file's name."""
    send, asked = LocalProvider.send, []

    def send_once(provider, request):
        path = pattern.with_name(pattern.name.format(model=provider.model.rpartition("/")[2]))
        kept = FixtureProvider(path) if path.exists() else None
        if kept and kept.holds(request):
            reply = kept.send(request)
        else:
            # The model is greedy unless a temperature is set, so a repeat would only give the same reply again.
            is_repeat = request.repetition > 1 and not provider._settings.temperature
            reply = send_once(provider, replace(request, repetition=1)) if is_repeat else send(provider, request)
            recorder = Recorder(path, "local", provider.model)
            recorder.add(request, reply)
            recorder.save()
        asked.append((request, reply))
        return reply

    with patch.object(LocalProvider, "send", send_once):
        yield asked


def keep_only(path, model, asked):
    """Drop the replies that nothing asked for."""
    fresh = path.with_suffix(".new")
    recorder = Recorder(fresh, "local", model)
    for request, reply in asked:
        recorder.add(request, reply)
    recorder.save()
    fresh.replace(path)
