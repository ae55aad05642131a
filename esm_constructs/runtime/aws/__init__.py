"""Answers to AWS SDK calls, from handlers and from tests."""
