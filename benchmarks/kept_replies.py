"""Ask the embedded model each question once, and keep its reply in a recordings file."""

from unittest.mock import patch

from causeval.errors import UsageError
from causeval.providers.local import LocalProvider
from causeval.providers.recordings import FixtureProvider, Recorder


def keeping_replies(path):
    send = LocalProvider.send

    def send_once(provider, request):
        try:
            return FixtureProvider(path).send(request)
        except UsageError:
            recorder, reply = Recorder(path, "local", provider.model), send(provider, request)
            recorder.add(request, reply)
            recorder.save()
            return reply

    return patch.object(LocalProvider, "send", send_once)
