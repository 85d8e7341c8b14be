"""What Prometheus can scrape."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from api.lookup.index import Index
from api.lookup.misses import Misses

_OUTCOMES = ("measured", "neighbour", "model", "range", "fallback", "busy")


class Metrics:
    def __init__(self, index: Index, misses: Misses) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        lookups = Counter(
            "tilewright_lookups",
            "Lookups by their answer's source, or busy.",
            ["outcome"],
            registry=self.registry,
        )
        self.lookups = {outcome: lookups.labels(outcome) for outcome in _OUTCOMES}
        self.miss_seconds = Histogram(
            "tilewright_miss_seconds", "How long lookups waited for the model.", registry=self.registry
        )
        self._gauge("answers", "Stored answers held in memory.", lambda: len(index.resolver.stored))
        self._gauge("database_up", "1 while the database can be read.", lambda: index.database_up)
        self._gauge("miss_queue", "Distinct problems that wait for the model.", lambda: len(misses.queue))
        self._gauge("miss_cache", "Answers of the model held in memory.", lambda: len(misses.cache))
        self._gauge("misses_solved", "Runs of the model since the service started.", lambda: misses.solved)

    def _gauge(self, name: str, text: str, value: Callable[[], float]) -> None:
        Gauge(f"tilewright_{name}", text, registry=self.registry).set_function(value)
