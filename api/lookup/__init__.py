"""Answers held in memory, and the queue of questions that need the model."""
