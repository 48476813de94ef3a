"""Celery's scheduler of periodic tasks. The stock one wakes 10 ms early for each, and spins until it is due."""

from celery import beat


class Scheduler(beat.Scheduler):
    def adjust(self, n: float, drift: float = 0) -> float:
        return n
