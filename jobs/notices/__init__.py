"""Telling people that a job ended or a budget is spent: `outbox` decides who is told, and `delivery` sends."""
