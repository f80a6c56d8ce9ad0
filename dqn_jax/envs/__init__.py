"""Environments: the protocol, mazes and adapters."""
