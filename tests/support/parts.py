"""Helpers for sources in parts."""

from gpukmeans.data.sources import local as reading


def count_reads(monkeypatch):
    """Return a list that gains the (start, stop) of every block that streaming reads."""
    spans, load = [], reading.load_rows

    def counted(reader, start, stop):
        spans.append((start, stop))
        return load(reader, start, stop)

    monkeypatch.setattr(reading, "load_rows", counted)
    return spans
