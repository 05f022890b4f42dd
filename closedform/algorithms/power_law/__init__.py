"""Infinite renewal rules whose waiting time has a power-law tail."""
