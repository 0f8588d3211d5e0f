"""Objectives turn a batch into a gradient and priorities, and a network's outputs into Q values."""

from replay_study.training.objectives.base import Objective

__all__ = ["Objective"]
