from tests.support.watching import plain_network_fixture  # noqa: F401
