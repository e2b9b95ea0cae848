"""How simulated tools answer."""

from causeval.model.base import Written


class Simulation(Written):
    pass
