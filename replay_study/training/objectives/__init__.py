"""Objectives turn a network's outputs into slopes, priorities and Q values, for either learner."""

from replay_study.training.objectives.base import Objective
from replay_study.training.objectives.own import CompiledLoss, Transition

__all__ = ["CompiledLoss", "Objective", "Transition"]
