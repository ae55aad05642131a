"""The same core on the wall clock, with handlers in processes, and adapters for real sources.

No module here batches or retries. A real log or broker queue is copied, a little ahead, into the
embedded kind, and what the core settles there is acknowledged to the real one.
"""
